import type { Readable } from 'node:stream';

const LINES_PER_SECOND = 50;
const MAX_LINE = 1000;
/** Past this the process waits, so that reading a flood only to drop it does not take the gateway's time. */
const CHARACTERS_PER_SECOND = 16 * 1024 * 1024;

/** Passes on the lines of a process's stderr: at a bounded rate, cut short, and without its secret. */
export function logStderr(
  stream: Readable,
  secret: string | undefined,
  log: (fields: { line: string; dropped_bytes?: number | undefined }) => void,
): void {
  // A secret of several lines is logged line by line, and a JSON logger escapes it.
  const spellings = secret ? [JSON.stringify(secret).slice(1, -1), ...secret.split(/[\r\n]+/)] : [];
  const hidden = spellings.map((text) => text.trim()).filter(Boolean);
  const kept = MAX_LINE + Math.max(0, ...hidden.map(({ length }) => length));
  let [line, isCut, dropped] = ['', false, 0];
  let second = { endsAt: 0, lines: 0, characters: 0 };

  function endLine(): void {
    // Masked at its own length, so that a secret which the cut divides cannot move up into what is shown.
    const masked = hidden.reduce((text, each) => text.replaceAll(each, '\0'.repeat(each.length)), line);
    const shown = masked.slice(0, MAX_LINE).replace(/\0+/g, '[secret]').trimEnd();
    [line, isCut] = ['', false];
    second.lines++;
    if (!shown) return;
    log({ line: shown, dropped_bytes: dropped || undefined });
    dropped = 0;
  }

  stream.setEncoding('utf8').on('error', () => {});
  stream.on('close', endLine).on('data', (text: string) => {
    const now = performance.now();
    if (now >= second.endsAt) second = { endsAt: now + 1000, lines: 0, characters: 0 };
    let at = 0;
    while (at < text.length && second.lines < LINES_PER_SECOND) {
      const found = text.indexOf('\n', at);
      const end = found === -1 ? text.length : found;
      // The rest of a line whose start was dropped may be the rest of the secret.
      if (!isCut) line += text.slice(at, Math.min(end, at + kept - line.length));
      if (found !== -1) endLine();
      at = end + 1;
    }
    if (at < text.length) {
      dropped += Buffer.byteLength(text.slice(at));
      isCut = !text.endsWith('\n');
    }
    second.characters += text.length;
    if (second.characters < CHARACTERS_PER_SECOND) return;
    stream.pause();
    setTimeout(() => stream.resume(), second.endsAt - now).unref();
  });
}
