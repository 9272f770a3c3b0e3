import { foldCase } from '../../core/fold-case.ts';

const TENANT_WORD =
  /^(?:tenant|org|organi[sz]ation|account|customer|client|company|workspace|project|team|owner|namespace|repo|repository|stream|slug)s?(?:id|ids|name)?$/;

/** Whether an argument's name suggests that it picks whose rows a call touches: `org_id`, `workspaceName`. */
export function looksLikeTenant(name: string): boolean {
  const words = name.replace(/(?<=\p{Ll})(?=\p{Lu})/gu, ' ').split(/\P{L}+/u);
  return words.some((word) => TENANT_WORD.test(foldCase(word)));
}
