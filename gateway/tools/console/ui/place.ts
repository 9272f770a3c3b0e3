import { useEffect, useState } from 'preact/hooks';

export type Query = Readonly<Record<string, string | number | undefined>>;

/** What is on show. It lives in the URL's fragment, so that Back and Reload work. */
export interface Place {
  readonly page: string;
  readonly query: Readonly<Record<string, string | undefined>>;
}

export function usePlace(): Place {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const update = () => setHash(location.hash);
    update();
    addEventListener('hashchange', update);
    return () => removeEventListener('hashchange', update);
  }, []);
  const [, page = '', search] = /^#\/(\w*)(.*)/.exec(hash) ?? [];
  return { page, query: Object.fromEntries(new URLSearchParams(search)) };
}

export function toSearch(query: Query): string {
  const pairs = Object.entries(query).flatMap(([name, value]) => (value === undefined ? [] : [[name, String(value)]]));
  return pairs.length > 0 ? `?${new URLSearchParams(pairs)}` : '';
}

export function linkTo(page: string, query: Query = {}): string {
  return `#/${page}${toSearch(query)}`;
}

export function go(page: string, query: Query = {}): void {
  location.hash = linkTo(page, query);
}
