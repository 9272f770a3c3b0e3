/** Compares the boundary check with JSON.parse and a walk. Run: npx tsx test/bench/inspection.ts [--all] */
import { pathToFileURL } from 'node:url';
import { JsonCheck } from '../../gateway/core/answer/json-check.ts';
import { coversOwn, DEFAULT_RULES, SHAPES, type Shape } from '../core/scanner/answers.ts';

const SIZES = [1024, 64 * 1024, 1024 * 1024];
const SOCKET_READ_BYTES = 64 * 1024;
const ROUND_BYTES = 4 * 1024 * 1024;

export interface InspectionSpeed {
  readonly shape: string;
  readonly bytes: number;
  /** CPU time for one answer, set-up and outline included. */
  readonly microseconds: number;
  readonly megabytesPerSecond: number;
  readonly parseAndWalkMegabytesPerSecond: number;
  readonly ratio: number;
}

/** Measures one shape at one size in CPU time: the medians of alternating rounds, after one to warm up. */
export async function measureInspection(
  shapeName = 'MCP text',
  size = 64 * 1024,
  rounds = 7,
): Promise<InspectionSpeed> {
  const shape = SHAPES[shapeName];
  const answer = answerOf(shape, size);
  const repeats = Math.ceil(ROUND_BYTES / answer.length);
  const ours: number[] = [];
  const theirs: number[] = [];
  for (let round = 0; round <= rounds; round++) {
    ours.push(await cpuMicroseconds(repeats, () => inspect(answer, shape)));
    theirs.push(await cpuMicroseconds(repeats, () => parseAndWalk(answer, shape)));
  }
  const microseconds = median(ours.slice(1));
  const baseline = median(theirs.slice(1));
  return {
    shape: shapeName,
    bytes: answer.length,
    microseconds,
    megabytesPerSecond: answer.length / microseconds,
    parseAndWalkMegabytesPerSecond: answer.length / baseline,
    ratio: baseline / microseconds,
  };
}

function answerOf(shape: Shape, size: number): Buffer {
  const bytesPerRow = Buffer.byteLength(shape.write(100)) / 100;
  return Buffer.from(shape.write(Math.round(size / bytesPerRow)));
}

async function inspect(answer: Buffer, { rules = DEFAULT_RULES, lines = false }: Shape): Promise<void> {
  const check = new JsonCheck({ rules, maxDepth: 512, lines, covers: coversOwn });
  for (let at = 0; at < answer.length; at += SOCKET_READ_BYTES) {
    await check.write(answer.subarray(at, at + SOCKET_READ_BYTES));
  }
  if (await check.end()) throw new Error('A clean answer was refused.');
  check.outline();
}

/** The obvious way, written for speed: it keeps no path, and knows neither `ignore` nor `watch_names`. */
function parseAndWalk(answer: Buffer, { lines }: Shape): number {
  const text = answer.toString();
  const documents = lines ? text.trimEnd().split('\n') : [text];
  return documents.reduce((sum, document) => sum + countForeign(JSON.parse(document), false), 0);
}

function countForeign(value, watched: boolean): number {
  if (typeof value === 'string') {
    if (watched) return coversOwn(value) ? 0 : 1;
    if (value[0] !== '{' && value[0] !== '[') return 0;
    try {
      return countForeign(JSON.parse(value), false);
    } catch {
      return 0;
    }
  }
  let count = 0;
  if (Array.isArray(value)) for (const element of value) count += countForeign(element, watched);
  else if (typeof value === 'object')
    for (const key in value) count += countForeign(value[key], DEFAULT_RULES.keys.has(key));
  return count;
}

async function cpuMicroseconds(repeats: number, work: () => unknown): Promise<number> {
  const before = process.cpuUsage();
  for (let done = 0; done < repeats; done++) await work();
  const { user, system } = process.cpuUsage(before);
  return (user + system) / repeats;
}

function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1];
}

if (import.meta.url === pathToFileURL(process.argv[1]).href) {
  const table = [];
  for (const shape of Object.keys(SHAPES)) {
    for (const size of shape === 'MCP text' || process.argv.includes('--all') ? SIZES : [64 * 1024]) {
      const speed = await measureInspection(shape, size);
      table.push({
        answer: shape,
        bytes: speed.bytes,
        µs: Number(speed.microseconds.toFixed(1)),
        'MB/s': Math.round(speed.megabytesPerSecond),
        'parse and walk, MB/s': Math.round(speed.parseAndWalkMegabytesPerSecond),
        ratio: Number(speed.ratio.toFixed(2)),
      });
    }
  }
  console.table(table);
}
