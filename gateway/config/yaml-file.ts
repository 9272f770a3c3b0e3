import { isUtf8 } from 'node:buffer';
import { readFileSync, statSync } from 'node:fs';
import type { z } from 'zod';
import { InputError } from './input-error.ts';
import { describeIssue, type Path, problemsError, specificIssues } from './problems.ts';
import { Shape } from './shape.ts';
import { type Parse, YamlTree } from './yaml-tree.ts';
import { type Environment, YamlValues } from './yaml-values.ts';

const MOST_MEBIBYTES = 32;

/** A valid file's content, with what is needed to talk about the file. */
export interface YamlFile<T> {
  readonly data: T;
  readonly bytes: Buffer;
  lineOf(path: Path): number;
}

/**
 * Reads a YAML or JSON file that must fit `schema`. Where the schema takes text, `007` or `null` stays as typed.
 * Throws an {@link InputError} that lists every problem with its line. `${NAME}` is read only given an `environment`.
 */
export function readYamlFile<T>(file: string, schema: z.ZodType<T>, environment?: Environment): T {
  return openYamlFile(file, schema, environment).data;
}

/** As {@link readYamlFile}, for a caller that has more to say about a line, or about a file that is missing. */
export function openYamlFile<T>(
  file: string,
  schema: z.ZodType<T>,
  environment?: Environment,
  ifMissing?: string,
): YamlFile<T> {
  const { tree, bytes } = openYamlTree(file, ifMissing);
  const values = new YamlValues(tree, Shape.of(schema), environment);
  const result = schema.safeParse(values.value, { error: describeIssue });
  const unread = [...tree.problems, ...values.unresolved];
  if (result.success && unread.length === 0) {
    return { data: result.data, bytes, lineOf: (path) => values.lineOf(path) };
  }
  // A value whose variable is not set is not also reported as invalid.
  const reported = new Set(values.unresolved.map(({ path }) => JSON.stringify(path)));
  const invalid = (result.error?.issues ?? [])
    .flatMap(specificIssues)
    .filter(({ path }) => !reported.has(JSON.stringify(path)))
    .map(({ path, message }) => ({ line: values.lineOf(path), path, message }));
  throw problemsError(file, [...unread, ...invalid]);
}

export function openYamlTree(file: string, ifMissing = 'Check the path, or create the file.', parse?: Parse) {
  const bytes = readUtf8(file, ifMissing);
  const tree = new YamlTree(file, new TextDecoder().decode(bytes).replace(/\r\n?/g, '\n'), parse);
  if (tree.root === null) throw new InputError(`${file}:1: the file is empty: write its content, or name another file`);
  return { tree, bytes };
}

function readUtf8(file: string, ifMissing: string): Buffer {
  const found = statSync(file, { throwIfNoEntry: false });
  if (!found) throw new InputError(`${file}: there is no such file. ${ifMissing}`);
  if (found.isDirectory()) throw new InputError(`${file}: this is a folder. Name the file itself.`);
  if (found.size > MOST_MEBIBYTES * 2 ** 20)
    throw new InputError(`${file}: it is over ${MOST_MEBIBYTES} MiB. Split it.`);
  const bytes = readFileSync(file);
  if (bytes.includes(0)) throw new InputError(`${file}: it is UTF-16, or not text at all. Save it as UTF-8.`);
  if (!isUtf8(bytes)) throw new InputError(`${file}: it is not valid UTF-8. Save it as UTF-8.`);
  return bytes;
}
