import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createSecureContext } from 'node:tls';
import { InputError } from './input-error.ts';

interface TlsFiles<T> {
  ca?: T;
  cert?: T;
  key?: T;
}

/** Reads the PEM files named under `setting`, and proves that they can be used together. */
export function readTlsFiles(paths: Readonly<TlsFiles<string>>, setting: string): TlsFiles<Buffer> {
  const files: TlsFiles<Buffer> = {};
  try {
    for (const name of ['ca', 'cert', 'key'] as const) {
      if (paths[name] !== undefined) files[name] = readFileSync(paths[name]);
    }
    // A context accepts any bytes as its CA, and then trusts nobody.
    if (files.ca) new X509Certificate(files.ca);
    if (files.cert) createSecureContext(files);
  } catch (error) {
    throw new InputError(
      `"${setting}" cannot be used: ${(error as Error).message}. Name PEM files that belong together.`,
    );
  }
  return files;
}
