import { constants } from 'node:fs';
import { open, readdir, realpath } from 'node:fs/promises';
import { join, sep } from 'node:path';
import { LRUCache } from 'lru-cache';
import type { SecretFileSettings } from '../config/settings.ts';
import { Denial } from '../core/denial.ts';

/** A secret may be read by an old listing, so a change can take twice this long to count. */
const FRESH_MS = 1000;
const MAX_SECRET_BYTES = 16 * 1024;
const CACHED_SECRETS = 2000;
const CACHED_FOLDERS = 1000;

/** Reads each stream's secret from its file. Nothing is watched, since a watch misses a swapped symlink. */
export class SecretFiles {
  readonly #secrets = new LRUCache<string, string>({
    max: CACHED_SECRETS,
    ttl: FRESH_MS,
    ignoreFetchAbort: true,
    fetchMethod: (name) => this.#read(name),
  });

  readonly #listings = new LRUCache<string, ReadonlySet<string>>({
    max: CACHED_FOLDERS,
    ttl: FRESH_MS,
    ignoreFetchAbort: true,
    fetchMethod: async (folder) => new Set(await readdir(folder)),
  });

  constructor(private readonly settings: SecretFileSettings) {}

  /** Throws a denial if the stream has no secret that can be used. */
  secretOf(name: string): Promise<string> {
    return this.#secrets.forceFetch(name);
  }

  async #read(name: string): Promise<string> {
    const file = this.settings.file.split('{name}').join(name);
    const about = (problem: string) => ({ slug: name, reason: `${join(this.settings.folder, file)} ${problem}` });
    const unusable = (problem: string) => new Denial('credential-unusable', about(problem));
    try {
      const path = await this.#find(file);
      if (path === undefined) throw new Denial('credential-missing', about('does not exist'));
      if (!(await this.#isInside(path))) throw unusable("is a link that leads out of the secrets' folder");
      const bytes = await readSmallFile(path);
      if (!bytes) throw unusable(`is not a plain file of at most ${MAX_SECRET_BYTES} bytes`);
      const secret = textOf(bytes);
      if (secret === undefined) throw unusable('is not text');
      if (secret.trim() === '') throw new Denial('credential-missing', about('is empty'));
      return secret;
    } catch (thrown) {
      const { code } = thrown as NodeJS.ErrnoException;
      if (code === 'ENOENT' || code === 'ENOTDIR') throw new Denial('credential-missing', about('does not exist'));
      throw code ? unusable(`cannot be read: ${code}`) : thrown;
    }
  }

  /** Each segment must be listed as it is spelt: some file systems would open "acme" for "Acme". None lists "..". */
  async #find(file: string): Promise<string | undefined> {
    let path = this.settings.folder;
    for (const segment of file.split('/')) {
      if (!(await this.#listings.forceFetch(path)).has(segment)) return undefined;
      path = join(path, segment);
    }
    return path;
  }

  async #isInside(path: string): Promise<boolean> {
    const [folder, real] = await Promise.all([realpath(this.settings.folder), realpath(path)]);
    return real.startsWith(join(folder, sep));
  }
}

async function readSmallFile(path: string): Promise<Buffer | undefined> {
  // Opening a named pipe would otherwise wait for a writer.
  const handle = await open(path, constants.O_RDONLY | constants.O_NONBLOCK);
  try {
    const stats = await handle.stat();
    return stats.isFile() && stats.size <= MAX_SECRET_BYTES ? await handle.readFile() : undefined;
  } finally {
    await handle.close();
  }
}

/** UTF-8, or the UTF-16 that PowerShell writes, without a byte-order mark and final line ends. */
function textOf(bytes: Buffer): string | undefined {
  const text = new TextDecoder(bytes[0] === 0xff && bytes[1] === 0xfe ? 'utf-16le' : 'utf-8').decode(bytes);
  return text.includes('\0') || text.includes('\ufffd') ? undefined : text.replace(/(?<![\r\n])[\r\n]+$/, '');
}
