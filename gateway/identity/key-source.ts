import { createReadStream } from 'node:fs';
import { json } from 'node:stream/consumers';
import { InputError } from '../config/input-error.ts';
import { trialVerifyingKey } from '../config/keys.ts';
import type { IssuerSettings, Settings } from '../config/settings.ts';
import { KeySet } from './key-set.ts';
import { discoverKeySetUrl, fetchJson, isTrustworthyUrl } from './provider.ts';

/** Where one issuer's keys come from. */
export interface KeySource {
  /** A provider can be down through no fault of the operator's, and must not be asked often. */
  readonly isRemote: boolean;
  /** The file or URL, for messages. */
  readonly location: string;
  /** Rejects with an error that says what is wrong, and where. */
  load(signal: AbortSignal): Promise<KeySet>;
}

/** Throws an InputError for a URL that keys must not be fetched from. */
export function keySourceOf({ issuer, keys }: IssuerSettings, settings: Settings): KeySource {
  switch (keys.from) {
    case 'local':
      return { isRemote: false, location: settings.state, load: () => readTrialKey(settings) };
    case 'file':
      return { isRemote: false, location: keys.path, load: () => keySetAt(keys.path, readJson(keys.path)) };
    case 'url':
      return remote(keys.url, settings, (signal) => fetchKeySet(keys.url, signal));
    case 'discovery':
      return remote(issuer, settings, async (signal) => fetchKeySet(await discoverKeySetUrl(issuer, signal), signal));
  }
}

function remote(location: string, settings: Settings, load: KeySource['load']): KeySource {
  if (!isTrustworthyUrl(location)) {
    throw new InputError(
      `${settings.file}: keys cannot be fetched safely from ${location}. ` +
        'Use an https URL (http is only for loopback), or set "jwks" to a file.',
    );
  }
  return { isRemote: true, location, load };
}

function fetchKeySet(url: string, signal: AbortSignal): Promise<KeySet> {
  return keySetAt(url, fetchJson(url, signal));
}

async function keySetAt(location: string, document: Promise<unknown>): Promise<KeySet> {
  try {
    return new KeySet(await document);
  } catch (error) {
    throw new Error(`${location} ${(error as Error).message}`);
  }
}

async function readJson(path: string): Promise<unknown> {
  try {
    return await json(createReadStream(path));
  } catch (error) {
    // The parser's own message quotes the file, which could be a private key given by mistake.
    if (error instanceof SyntaxError) throw new Error('is not JSON in UTF-8');
    throw new Error(`could not be read (${(error as NodeJS.ErrnoException).code})`);
  }
}

async function readTrialKey(settings: Settings): Promise<KeySet> {
  const { kid, key } = await trialVerifyingKey(settings);
  return new KeySet({ keys: [{ ...key.export({ format: 'jwk' }), kid }] });
}
