/**
 * One spelling for all the keys that a case-blind decoder would take for the same one. Going through upper case
 * catches the likes of "ſ" and the Kelvin sign, which Go reads as "s" and "k"; Java reads "İ" as "i".
 */
export function foldCase(key: string): string {
  return /^[\x20-\x7e]*$/.test(key) ? key.toLowerCase() : key.toUpperCase().toLowerCase().replaceAll('\u0307', '');
}
