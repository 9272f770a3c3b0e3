import { closestMatch } from 'leven';

const MOST_LISTED = 20;

/** The fix for a name that is not among `known`: the nearest one if it looks like a slip, else the choices. */
export function suggestion(name: string, known: readonly string[]): string {
  const folded = known.map((candidate) => candidate.toLowerCase());
  const nearest = closestMatch(name.toLowerCase(), folded, { maxDistance: name.length > 3 ? 3 : 1 });
  if (nearest !== undefined) return `did you mean ${JSON.stringify(known[folded.indexOf(nearest)])}?`;
  if (known.length === 0) return 'none is defined';
  return `use one of ${known.slice(0, MOST_LISTED).join(', ')}${known.length > MOST_LISTED ? ', ...' : ''}`;
}
