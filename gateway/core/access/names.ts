/** What a holder may do with a name. Each includes the ones before it. */
export const CAPABILITIES = ['read', 'write', 'admin'] as const;
export type Capability = (typeof CAPABILITIES)[number];

/** The name that stands for every row. */
export const EVERYTHING = '*';

/** A stream, a branch or `*`, held at a capability. */
export interface Grant {
  readonly name: string;
  readonly capability: Capability;
}

const NAME_CHARACTERS = /^[\p{L}\p{Nd}\-_.@:+/]+$/u;
const EMPTY_OR_DOT_SEGMENT = /(?:^|\/)(?:\/|\.\.?(?:\/|$))/;

/** True for a stream (`acmeCo/prod`) or a branch (`acmeCo/`). */
export function isName(text: string): boolean {
  return NAME_CHARACTERS.test(text) && !EMPTY_OR_DOT_SEGMENT.test(text);
}

export function isBranch(text: string): boolean {
  return text.endsWith('/') && isName(text);
}

export function isStream(text: string): boolean {
  return !text.endsWith('/') && isName(text);
}

/** The branches that cover a legal name, widest first. A branch is the last of its own list. */
export function branchesOver(name: string): string[] {
  const branches: string[] = [];
  for (let slash = name.indexOf('/'); slash !== -1; slash = name.indexOf('/', slash + 1)) {
    branches.push(name.slice(0, slash + 1));
  }
  return branches;
}

/** Reads `NAME[=CAPABILITY]`, or says what is wrong with it. */
export function parseGrant(text: string): Grant | { readonly problem: string } {
  const equals = text.indexOf('=');
  const name = equals === -1 ? text : text.slice(0, equals);
  const written = equals === -1 ? 'read' : text.slice(equals + 1);
  if (name !== EVERYTHING && !isName(name)) {
    return {
      problem:
        `${JSON.stringify(name)} is not a stream or a branch: segments hold letters, digits and -_.@:+, ` +
        'are joined by "/", and are never empty, "." or ".."',
    };
  }
  const capability = CAPABILITIES.find((known) => known === written);
  if (!capability) return { problem: `${JSON.stringify(written)} is not a capability: use read, write or admin` };
  return { name, capability };
}

/** The inverse of {@link parseGrant}. */
export function formatGrant({ name, capability }: Grant): string {
  return `${name}=${capability}`;
}
