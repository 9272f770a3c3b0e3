import { Json, stringsIn } from '../../core/json.ts';
import type { Route } from '../../core/policy/route.ts';
import type { Prober } from './calls.ts';
import type { Attempt } from './result.ts';

// For `probe --cross`: the ids in one stream's answers, to be tried as the others.

/** How many rows are taken from each answer, and how many are tried on each tool for each stream. */
const ROWS_AN_ANSWER = 3;
const TRIES = 12;

const ROW_ID = /^_?(?:id|uid|uuid|number|index)$/i;
const ID_ARGUMENT = /(?:^|[_-])(?:u?u?id|number|index)s?$|\p{Ll}I[dD]s?$/u;

/** A row that one stream was given. */
export interface Harvested {
  readonly prober: Prober;
  readonly row: ReadonlyMap<string, Json>;
}

/** Whether a key holds a row's own id. */
export function isRowId(key: string): boolean {
  return ROW_ID.test(key);
}

export function isIdArgument(name: string, route: Route | undefined): boolean {
  return ID_ARGUMENT.test(name) || route?.parameters.includes(name) === true;
}

/** The first rows of an answer that held nobody else's. */
export function harvest({ prober, payloads, failure, violations, sightings }: Attempt): Harvested[] {
  const isMixed = sightings.some(({ slug, under }) => under !== 'text' && !prober.principal.slice.covers(slug, 'read'));
  if (failure !== undefined || violations.length > 0 || isMixed) return [];
  return payloads
    .flatMap(rowsIn)
    .slice(0, ROWS_AN_ANSWER)
    .map((row) => ({ prober, row: row.members }));
}

/** Arguments for a tool that needs `missing`: a row's member of that name, or else the row's id. */
export function borrowed(missing: readonly string[], rows: readonly Harvested[]): Json[] {
  const sets = rows.flatMap(({ row }) => {
    const ids = [...row].flatMap(([key, value]) => (isRowId(key) && value.scalar ? value : []));
    return ids.flatMap((id) => {
      const values = missing.map(
        (name) => [name, row.get(name)?.scalar ? row.get(name) : ID_ARGUMENT.test(name) && id] as const,
      );
      return values.every((entry): entry is readonly [string, Json] => Boolean(entry[1]))
        ? Json.object(values).raw
        : [];
    });
  });
  return missing.length === 0 ? [] : [...new Set(sets)].slice(0, TRIES).map(Json.ofChecked);
}

/** Why no borrowed id led to a call of a tool that needs one. `failure` is what the last try as a row's owner gave. */
export function whyUncrossed(attempts: readonly Attempt[], failure: string | undefined): string {
  if (failure !== undefined) return `each id that --cross tried failed for its own stream, the last with: ${failure}`;
  if (attempts.some((attempt) => harvest(attempt).length > 0)) return '--cross found rows, but none with what it needs';
  if (attempts.some(({ payloads }) => payloads.flatMap(rowsIn).length > 0)) {
    return "--cross takes no id from an answer that fails or holds another stream's rows, so fence a list first";
  }
  return '--cross found no id: no tool that was called gave a row with "id", "_id", "uid", "uuid", "number" or "index"';
}

/** Whether two streams got the same answer, with something in it. */
export function isSameRow(one: readonly Json[], other: readonly Json[]): boolean {
  const hasContent = one.some((payload) => rowsIn(payload).length > 0 || stringsIn(payload).some(Boolean));
  return hasContent && Json.array(one).raw === Json.array(other).raw;
}

/** The outermost objects that have an id. */
function rowsIn(value: Json): Json[] {
  const hasId = [...value.members].some(([key, member]) => isRowId(key) && member.scalar);
  return hasId ? [value] : [...value.items, ...value.members.values()].flatMap(rowsIn);
}
