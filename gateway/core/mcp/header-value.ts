// How MCP writes a name or an argument into a header: as it is, or as `=?base64?…?=` where that is not safe.

const WRAPPED = /^=\?base64\?(.*)\?=$/;
const SAFE = /^[\x21-\x7e](?:[\x20-\x7e]*[\x21-\x7e])?$/;

export function decodeHeaderValue(value: string): string {
  const encoded = WRAPPED.exec(value)?.[1];
  return encoded === undefined ? value : Buffer.from(encoded, 'base64').toString();
}

export function encodeHeaderValue(text: string): string {
  return SAFE.test(text) && !WRAPPED.test(text) ? text : `=?base64?${Buffer.from(text).toString('base64')}?=`;
}
