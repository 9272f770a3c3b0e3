import { accepts } from '../../../config/fence-schema.ts';
import { printable } from '../../../config/input-error.ts';
import { DEFAULT_MCP_PATH } from '../../../config/policy-references.ts';
import { DEFAULT_WATCH } from '../../../config/policy-schema.ts';
import { foldCase } from '../../../core/fold-case.ts';
import { looksLikeTenant, reachOf } from '../name-hints.ts';
import type { Offer } from './offer.ts';
import { suggester } from './suggestions.ts';
import { flowList, scalar } from './yaml-scalar.ts';

const LONGEST_DESCRIPTION = 100;

const HEAD = [
  '# A draft. It allows nothing: it does not load until every "classes" below is filled in.',
  '# Name the kinds of data in the first one, give each entry those that it can surface, and delete',
  '# the entries that nobody should reach. "rowfence policy check" lists what is left to do.',
  'version: 1',
  'classes: []',
];

/** A policy's text, with an entry for each `wanted` offer and no class chosen. A look-up may use any of `offers`. */
export function draftPolicy(offers: readonly Offer[], wanted: readonly Offer[], mcpPath = DEFAULT_MCP_PATH): string {
  const suggest = suggester(offers);
  const lines = mcpPath === DEFAULT_MCP_PATH ? HEAD : [...HEAD, `mcp: { path: ${scalar(mcpPath)} }`];
  const sections = (['tool', 'prompt', 'resource'] as const).flatMap((kind) => {
    const byName = new Map(wanted.filter((offer) => offer.kind === kind).map((offer) => [offer.name, offer]));
    return byName.size === 0
      ? []
      : ['', `${kind}s:`, ...[...byName.values()].flatMap((offer) => entryLines(offer, suggest(offer)))];
  });
  return [...lines, ...sections].join('\n');
}

function entryLines(offer: Offer, suggestions: readonly string[]): string[] {
  const keys = ['classes: []'];
  // When in doubt, ask for more: "probe" calls every read tool, and a reader must not reach one that writes.
  if (!offer.readOnly) keys.push('needs: write # the server does not call it read-only; remove this if it is');
  if (offer.route) keys.push(`routes: [${scalar(offer.route)}]`);
  if (offer.form) keys.push('body: form');
  if (offer.kind !== 'resource') keys.push(...acceptsLines(offer.takes));
  const suspects = offer.arguments.filter((name) => looksLikeTenant(name) && !DEFAULT_WATCH.includes(foldCase(name)));
  if (suspects.length > 0) {
    keys.push("# These arguments look like a tenant's name. Watch the ones that are:");
    keys.push(`# watch: ${flowList(suspects)}`);
  }
  keys.push(...suggestions);
  const summary = offer.description?.trim().replace(/\s+/g, ' ').slice(0, LONGEST_DESCRIPTION);
  const comment = summary ? [`  # ${printable(summary)}`] : [];
  return [...comment, `  ${scalar(offer.name)}:`, ...keys.map((line) => `    ${line}`)];
}

function acceptsLines(names: readonly string[]): string[] {
  const leftOut = new Map<string, string[]>();
  const kept = names.filter((name) => {
    // A server's "*" must not become a wildcard.
    const isPlain = !name.includes('*') && accepts.safeParse([name]).success;
    const reach = reachOf(name);
    const why = isPlain ? reach && `it may ${reach}` : '"accepts" cannot name it';
    if (why) leftOut.set(why, [...(leftOut.get(why) ?? []), name]);
    return !why;
  });
  const comments = [...leftOut].map(([why, listed]) => `# Left out, since ${why}: ${listed.map(scalar).join(', ')}`);
  return [`accepts: ${flowList(kept)}`, ...comments];
}
