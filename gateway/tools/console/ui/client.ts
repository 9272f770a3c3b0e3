import { useEffect, useState } from 'preact/hooks';
import type { Answers, CallRequest } from '../api.ts';
import { type Query, toSearch } from './place.ts';

const KEY = 'key';
export const LOCKED_EVENT = 'rowfence-locked';

/** Moves the key from the address into this tab's storage, so that no link or screenshot holds it. */
export function takeKey(): boolean {
  const [, key] = /^#key=([\w-]+)/.exec(location.hash) ?? [];
  if (key === undefined) return false;
  sessionStorage.setItem(KEY, key);
  history.replaceState(null, '', '#/denials');
  return true;
}

export function hasKey(): boolean {
  return sessionStorage.getItem(KEY) !== null;
}

export function get<Name extends keyof Answers>(
  name: Name,
  query: Query,
  signal?: AbortSignal,
): Promise<Answers[Name]> {
  return send(`${name}${toSearch(query)}`, { signal });
}

export function postCall(call: CallRequest, signal: AbortSignal): Promise<Answers['call']> {
  return send('call', { method: 'POST', body: JSON.stringify(call), signal });
}

async function send<T>(path: string, init: RequestInit): Promise<T> {
  const headers = { authorization: `Bearer ${sessionStorage.getItem(KEY)}` };
  const response = await fetch(`/api/${path}`, { ...init, headers }).catch(() => {
    throw new Error('The console does not answer. If it has stopped, run "rowfence console" and open its new URL.');
  });
  if (response.status === 401) dispatchEvent(new Event(LOCKED_EVENT));
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}

/** It is loading while it has neither. */
export interface Loaded<T> {
  readonly data?: T | undefined;
  readonly error?: string | undefined;
}

/**
 * Loads anew whenever `question` changes, and never gives the answer to an earlier one. A new `round` asks the same
 * question again, and keeps the old answer on show meanwhile.
 */
export function useLoaded<T>(
  question: unknown,
  load: (signal: AbortSignal) => Promise<T | undefined>,
  round = 0,
): Loaded<T> {
  const asked = JSON.stringify(question);
  const [state, setState] = useState<Loaded<T> & { asked?: string }>({});
  useEffect(() => {
    const stale = new AbortController();
    const settle = (loaded: Loaded<T>) => stale.signal.aborted || setState({ ...loaded, asked });
    load(stale.signal).then(
      (data) => settle({ data }),
      (error: Error) => settle({ error: error.message }),
    );
    return () => stale.abort();
  }, [asked, round]);
  return state.asked === asked ? state : {};
}

export function useAnswer<Name extends keyof Answers>(name: Name, query: Query = {}): Loaded<Answers[Name]> {
  return useLoaded([name, query], (signal) => get(name, query, signal));
}
