/** The upstream's text as one YAML scalar, on one line and in ASCII. */
export function scalar(text: string): string {
  if (/^[A-Za-z_][\w.-]*$/.test(text) && !/^(?:true|false|null)$/i.test(text)) return text;
  return JSON.stringify(text).replace(
    /[^\x20-\x7e]/g,
    (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

export function flowList(texts: readonly string[]): string {
  return `[${texts.map(scalar).join(', ')}]`;
}
