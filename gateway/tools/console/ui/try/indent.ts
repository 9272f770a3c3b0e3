import { Json } from '../../../../core/json.ts';

const MOST_LEVELS = 64;
const LINE_LENGTH = 80;

/** Lays JSON out for reading, with every value spelled as it came. Other text is left as it is. */
export function indented(text: string): string {
  const json = Json.parse(text, MOST_LEVELS);
  return 'problem' in json ? text : layOut(json, '');
}

function layOut(json: Json, margin: string): string {
  if (margin.length + json.raw.length <= LINE_LENGTH || !(json.isObject || json.isArray)) return json.raw;
  const inner = `${margin}  `;
  const lines = json.isObject
    ? Array.from(json.members, ([key, value]) => `${inner}${JSON.stringify(key)}: ${layOut(value, inner)}`)
    : json.items.map((value) => inner + layOut(value, inner));
  return `${json.raw[0]}\n${lines.join(',\n')}\n${margin}${json.raw.at(-1)}`;
}
