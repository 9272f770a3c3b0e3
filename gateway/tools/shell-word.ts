/** One word of a POSIX shell. A leading `=` is quoted for zsh, which expands it. */
export function shellWord(text: string): string {
  return /^[\w/][\w@%+=:,./-]*$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}
