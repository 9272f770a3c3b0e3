/** One member of a JSON object, located but not parsed. */
export interface Member {
  /** The member's name, unescaped. */
  readonly key: string;
  /** The byte offset at which its value starts, within the whole document. */
  readonly start: number;
  /** The byte offset just past its value. */
  readonly end: number;
  /** For a top-level member whose value is an object: that object's members. */
  readonly members?: readonly Member[];
}

/** The most members, of both levels together, that an outline holds. */
export const MAX_MEMBERS = 4096;

/** The members of a well-formed document that is one object. */
export function outlineOf(chunks: readonly Buffer[]): Member[] | undefined {
  const text = Buffer.concat(chunks).toString('latin1');
  const lexemes = text.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\]]|[-+.\w]+/g);
  const next = (): RegExpExecArray => lexemes.next().value as RegExpExecArray;
  let count = 0;
  let end = 0;
  const skip = (first: RegExpExecArray): void => {
    for (let lexeme = first, depth = 0; ; lexeme = next()) {
      if (lexeme[0] === '{' || lexeme[0] === '[') depth++;
      if (lexeme[0] === '}' || lexeme[0] === ']') depth--;
      end = lexeme.index + lexeme[0].length;
      if (depth === 0) return;
    }
  };
  const read = (top: boolean): Member[] => {
    const members: Member[] = [];
    let name = next();
    for (; name[0] !== '}' && ++count <= MAX_MEMBERS; name = next()) {
      const key = JSON.parse(Buffer.from(name[0], 'latin1').toString());
      const value = next();
      const inner = top && value[0] === '{' ? read(false) : undefined;
      if (!inner) skip(value);
      members.push({ key, start: value.index, end, ...(inner && { members: inner }) });
    }
    end = name.index + 1;
    return members;
  };
  if (next()?.[0] !== '{') return undefined;
  const members = read(true);
  return count <= MAX_MEMBERS && !next() ? members : undefined;
}
