// What the name of an argument, a key or a tool suggests. These are guesses: they advise, and decide no call.

import { foldCase } from '../../core/fold-case.ts';

const TENANT_WORD =
  /^(?:tenant|org|organi[sz]ation|account|customer|client|company|workspace|project|team|owner|namespace|repo|repository|stream|slug)s?(?:id|ids|name)?$/;
const SEARCH_WORD =
  /^(?:q|query|search|find|grep|filters?|where|keywords?|terms?|like|match|contains|regexp?|pattern)$/;
const PAGING_WORD = /^(?:page|per|size|limit|offset|cursor|start|end|skip|top|count|max|results|next|token)$/;
const ID_WORD = /^(?:id|uu?id|guid)s?$/;
const VERBS = {
  get: /^(?:get|show|read|fetch|retrieve|describe|details?|view)$/,
  list: /^(?:list|search|find|query|all)$/,
  search: /^(?:search|find|grep)$/,
  create: /^(?:create|add|insert|upsert)$/,
  change: /^(?:update|edit|patch|modify|replace|rename|move|archive|close|cancel)$/,
  delete: /^(?:delete|remove|destroy)$/,
};

/** Each is matched against a name's words, joined by spaces. */
const REACHES = [
  [/\b(?:sudo|impersonat\w+|behalf|become|assume)\b|^(?:(?:run|act) as|as user|as$)/, 'act as someone else'],
  [/\b(?:embed|expand|joins?|populate|relations)\b|^(?:includes?|with)$/, 'join or expand other rows'],
  [/\b(?:select|projection|to retrieve)\b|^(?:\w*clude )?(?:fields|columns)$/, 'select fields, and so hide the owner'],
] as const;

/** `invoiceId` and `invoice_id` as `invoice`, `id`. */
export function wordsOf(name: string): string[] {
  const words = name.replace(/(?<=\p{Ll})(?=\p{Lu})/gu, ' ').split(/\P{L}+/u);
  return words.filter((word) => word !== '').map(foldCase);
}

/** Whether an argument's name suggests that it picks whose rows a call touches: `org_id`, `workspaceName`. */
export function looksLikeTenant(name: string): boolean {
  return wordsOf(name).some((word) => TENANT_WORD.test(word));
}

export function looksLikeSearch(name: string): boolean {
  return wordsOf(name).some((word) => SEARCH_WORD.test(word));
}

export function looksLikePaging(name: string): boolean {
  return wordsOf(name).every((word) => PAGING_WORD.test(word));
}

/** Whether a route's path ends in a plural, as `/orgs/:org/invoices` does. */
export function looksLikeCollection(path: string): boolean {
  return /\/[^/:*]+s\/?$/.test(path);
}

export function looksLikeId(name: string): boolean {
  return ID_WORD.test(wordsOf(name).at(-1) ?? '');
}

/** How an argument may reach past the rows that a call names, such as "act as someone else". */
export function reachOf(name: string): string | undefined {
  const words = wordsOf(name).join(' ');
  return REACHES.find(([pattern]) => pattern.test(words))?.[1];
}

export function hasVerb(name: string, kind: keyof typeof VERBS): boolean {
  return wordsOf(name).some((word) => VERBS[kind].test(word));
}

/** What a name is about, in the singular: `invoice` for `list_invoices` and for `invoiceId`. */
export function nounsOf(name: string): string[] {
  const others = [ID_WORD, ...Object.values(VERBS)];
  const nouns = wordsOf(name).filter((word) => !others.some((pattern) => pattern.test(word)));
  return nouns.map((noun) => noun.replace(/ies$/, 'y').replace(/(?<!s)s$/, ''));
}
