import type { Settings } from './settings.ts';

export const METADATA_PATH = '/.well-known/oauth-protected-resource';

/** RFC 9728 §3.1: the well-known part goes between the resource's host and its path. */
export function metadataUrl({ resource }: Settings): URL {
  const { origin, pathname } = new URL(resource);
  return new URL(METADATA_PATH + (pathname === '/' ? '' : pathname), origin);
}
