// An upstream whose files are not in place. Among several servers, it must not keep the others from starting.

import { statSync } from 'node:fs';
import { InputError } from '../../config/input-error.ts';
import type { UpstreamSettings } from '../../config/settings.ts';
import { readTlsFiles } from '../../config/tls-files.ts';
import { UpstreamFailure } from '../../core/denial.ts';
import type { OpenTransport } from '../parts.ts';

/** Why no call could succeed, as far as the upstream's TLS files and its secrets' folder tell. */
export function fileProblems(upstream: UpstreamSettings): string[] {
  const tls = 'url' in upstream && attempt(() => readTlsFiles(upstream.tls, 'upstream.tls'));
  const problems = tls instanceof InputError ? [tls.message] : [];
  const source = upstream.credential?.source;
  if (source && 'folder' in source && !isFolder(source.folder)) {
    problems.push(`"upstream.credential.file" needs the folder ${source.folder}. Create it, or mount it.`);
  }
  return problems;
}

/** Until `open` succeeds, each call tries it again, and fails as if the upstream were down. */
export function openWhenAble(open: () => OpenTransport): OpenTransport {
  let opened = attempt(open);
  if (!(opened instanceof InputError)) return opened;
  return {
    send(permit, secret) {
      if (opened instanceof InputError) opened = attempt(open);
      if (opened instanceof InputError) throw new UpstreamFailure(502, opened.message);
      return opened.send(permit, secret);
    },
    close: async () => (opened instanceof InputError ? undefined : opened.close()),
  };
}

function attempt<T>(work: () => T): T | InputError {
  try {
    return work();
  } catch (error) {
    if (error instanceof InputError) return error;
    throw error;
  }
}

function isFolder(path: string): boolean {
  try {
    return statSync(path).isDirectory();
  } catch {
    return false;
  }
}
