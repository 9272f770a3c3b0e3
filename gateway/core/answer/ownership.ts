import type { Detail } from '../denial.ts';
import type { Json } from '../json.ts';
import { nameIn } from '../policy/like.ts';

/**
 * Whose a row is, from the values where it should say so: one name or more, all covered. `null`, booleans and `""`
 * name nobody. Otherwise it gives what is wrong.
 */
export function ownersIn(
  values: readonly Json[],
  like: string | undefined,
  covers: (name: string) => boolean,
): string[] | Detail {
  const names: string[] = [];
  for (const { raw, scalar } of values) {
    if (raw === 'null' || raw === 'true' || raw === 'false' || scalar === '') continue;
    if (scalar === undefined) return { reason: 'an object stands where its owner should be named' };
    const name = like === undefined ? scalar : nameIn(scalar, like, covers);
    if (name === undefined) return { reason: `its owner does not fit ${like}`, got: scalar };
    if (!covers(name)) return { slug: name };
    names.push(name);
  }
  return names.length > 0 ? names : { reason: 'it names no owner' };
}
