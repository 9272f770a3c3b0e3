import { Composer, type CST, type Document, Lexer, Parser, YAMLParseError } from 'yaml';
import type { z } from 'zod';
import { describeIssue, type Path, type Problem, problemsError, specificIssues } from './problems.ts';
import { Shape } from './shape.ts';
import { openYamlTree, type YamlFile } from './yaml-file.ts';
import type { ParseOptions } from './yaml-tree.ts';
import { YamlValues } from './yaml-values.ts';

const ENTRIES_AT_ONCE = 100;

/**
 * As `openYamlFile`, for a file that is one list of maps. A syntax tree takes a hundred times the size of its text,
 * so only that of a few entries is held at a time. `lineOf` knows the line of each entry, and of its keys.
 */
export function openYamlList<T extends object>(
  file: string,
  schema: z.ZodType<T[]>,
  atOnce = ENTRIES_AT_ONCE,
): Omit<YamlFile<T[]>, 'bytes'> {
  const { tree } = openYamlTree(file, undefined, (text, options) => piecesOf(text, options, atOnce));
  const shape = Shape.of(schema);
  const data: T[] = [];
  const lines: { readonly entry: number; readonly keys: Record<PropertyKey, number> }[] = [];
  const problems: Problem[] = [];
  let before = 0;
  const inFile = ([first, ...rest]: Path): Path =>
    first === undefined ? [] : [typeof first === 'number' ? before + first : first, ...rest];
  do {
    const values = new YamlValues(tree, shape, undefined);
    const result = schema.safeParse(values.value, { error: describeIssue });
    const invalid = (result.error?.issues ?? [])
      .flatMap(specificIssues)
      .map(({ path, message }) => ({ line: values.lineOf(path), path, message }));
    for (const problem of [...tree.problems.splice(0), ...invalid]) {
      problems.push({ ...problem, path: inFile(problem.path) });
    }
    for (const [index, entry] of result.data?.entries() ?? []) {
      const keys = Object.fromEntries(Object.keys(entry).map((key) => [key, values.lineOf([index, key])]));
      data.push(entry);
      lines.push({ entry: values.lineOf([index]), keys });
    }
    before += Array.isArray(values.value) ? values.value.length : 0;
  } while (tree.advance());
  if (problems.length > 0) throw problemsError(file, problems);
  return { data, lineOf: ([index, key = '']) => lines[Number(index)]?.keys[key] ?? lines[Number(index)]?.entry ?? 1 };
}

/** Parses a list as several documents, each a run of its entries. Anything else comes as one. */
function* piecesOf(text: string, options: ParseOptions, atOnce: number): Generator<Document> {
  const parser = new Parser(options.lineCounter.addNewLine);
  options.lineCounter.addNewLine(0);
  const outside: CST.Token[] = [];
  let isFirst = true;
  for (const lexeme of new Lexer().lex(text)) {
    for (const token of parser.next(lexeme)) {
      outside.push(token);
      isFirst &&= token.type !== 'document' && token.type !== 'directive';
    }
    const piece = isFirst && takeEntries(parser.stack, atOnce);
    if (piece) yield compose([...piece.end()], options, text.length);
  }
  yield compose([...outside, ...parser.end()], options, text.length);
}

/** Moves the finished entries of a list that is being parsed to a parser of their own, once there are enough. */
function takeEntries(stack: readonly CST.Token[], atOnce: number): Parser | undefined {
  const [document, list] = [stack[0], stack[1]];
  if (list?.type !== 'block-seq' && list?.type !== 'flow-collection') return undefined;
  // The parser may still change the last two.
  const count = list.items.length - 2;
  if (count < atOnce || document?.type !== 'document') return undefined;
  if (document.start.some(({ type }) => type === 'anchor')) return undefined;
  const piece = new Parser();
  if (list.type === 'block-seq') {
    piece.stack.push({ ...document }, { ...list, items: list.items.splice(0, count) });
    return piece;
  }
  // A slip in the commas must stay within one piece, where it is noticed.
  const [last, next] = [list.items[count - 1], list.items[count]];
  const comma = next?.start.findIndex(({ type }) => type === 'comma') ?? -1;
  if (list.start.source !== '[' || !last?.key || !next?.key || comma === -1) return undefined;
  const items = [...list.items.splice(0, count), { start: next.start.splice(0, comma + 1) }];
  const end: CST.SourceToken = { type: 'flow-seq-end', source: ']', offset: next.key.offset, indent: list.indent };
  piece.stack.push({ ...document }, { ...list, items, end: [end] });
  return piece;
}

function compose(tokens: readonly CST.Token[], options: ParseOptions, length: number): Document {
  const [document, second] = new Composer(options).compose(tokens, true, length);
  if (second) document?.errors.push(new YAMLParseError([second.range[0], second.range[1]], 'MULTIPLE_DOCS', ''));
  return document as Document;
}
