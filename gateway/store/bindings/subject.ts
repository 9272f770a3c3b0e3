import { z } from 'zod';
import type { IssuerSettings } from '../../config/settings.ts';

const claimValues = z.array(z.union([z.string().min(1), z.int()]));

/** The subject as a token of this issuer yields it, or what is wrong with its shape. */
export function subjectFor({ issuer, subjectClaim }: IssuerSettings, text: string): string | { problem: string } {
  const list = parseList(text);
  if (subjectClaim.length === 1) {
    if (!list) return text;
    return { problem: `${issuer} picks a binding by one claim, ${subjectClaim[0]}. Give its value, not a list` };
  }
  if (list?.length === subjectClaim.length && claimValues.safeParse(list).success) return canonicalSubject(text);
  const example = JSON.stringify(subjectClaim.map((claim) => `<${claim}>`));
  return {
    problem:
      `${issuer} picks a binding by ${subjectClaim.length} claims. ` +
      `Give their values as a JSON array of strings, in this order: '${example}'`,
  };
}

/** A list of claim values in its one spelling, `["org_1","7"]`; any other text as it is. */
export function canonicalSubject(text: string): string {
  const { data } = claimValues.safeParse(parseList(text));
  return data ? JSON.stringify(data.map(String)) : text;
}

function parseList(text: string): unknown[] | undefined {
  try {
    return text.trimStart().startsWith('[') ? JSON.parse(text) : undefined;
  } catch {
    return undefined;
  }
}
