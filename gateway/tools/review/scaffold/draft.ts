import { printable } from '../../../config/input-error.ts';
import { DEFAULT_MCP_PATH } from '../../../config/policy-references.ts';
import { DEFAULT_WATCH } from '../../../config/policy-schema.ts';
import { foldCase } from '../../../core/fold-case.ts';
import { looksLikeTenant } from '../tenant-words.ts';
import type { Offer } from './offer.ts';

const LONGEST_DESCRIPTION = 100;

const HEAD = [
  '# A draft. It allows nothing: it does not load until every "classes" below is filled in.',
  '# Name the kinds of data in the first one, give each entry those that it can surface, and delete',
  '# the entries that nobody should reach. "rowfence policy check" lists what is left to do.',
  'version: 1',
  'classes: []',
];

/** A policy's text, with an entry for each offer and no class chosen. */
export function draftPolicy(offers: readonly Offer[], mcpPath = DEFAULT_MCP_PATH): string {
  const lines = mcpPath === DEFAULT_MCP_PATH ? HEAD : [...HEAD, `mcp: { path: ${scalar(mcpPath)} }`];
  const sections = (['tool', 'prompt', 'resource'] as const).flatMap((kind) => {
    const byName = new Map(offers.filter((offer) => offer.kind === kind).map((offer) => [offer.name, offer]));
    return byName.size === 0 ? [] : ['', `${kind}s:`, ...[...byName.values()].flatMap(entryLines)];
  });
  return [...lines, ...sections].join('\n');
}

function entryLines(offer: Offer): string[] {
  const keys = ['classes: []'];
  // When in doubt, ask for more: "probe" calls every read tool, and a reader must not reach one that writes.
  if (!offer.readOnly) keys.push('needs: write # the server does not call it read-only; remove this if it is');
  if (offer.route) keys.push(`routes: [${scalar(offer.route)}]`);
  if (offer.form) keys.push('body: form');
  const suspects = offer.arguments.filter((name) => looksLikeTenant(name) && !DEFAULT_WATCH.includes(foldCase(name)));
  if (suspects.length > 0) {
    keys.push("# These arguments look like a tenant's name. Watch the ones that are:");
    keys.push(`# watch: [${suspects.map(scalar).join(', ')}]`);
  }
  const summary = offer.description?.trim().replace(/\s+/g, ' ').slice(0, LONGEST_DESCRIPTION);
  const comment = summary ? [`  # ${printable(summary)}`] : [];
  return [...comment, `  ${scalar(offer.name)}:`, ...keys.map((line) => `    ${line}`)];
}

/** The upstream's text as one YAML scalar, on one line and in ASCII. */
function scalar(text: string): string {
  if (/^[A-Za-z_][\w.-]*$/.test(text)) return text;
  return JSON.stringify(text).replace(
    /[^\x20-\x7e]/g,
    (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}
