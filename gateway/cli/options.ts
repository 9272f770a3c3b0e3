import { type Command, InvalidArgumentError, Option } from 'commander';
import { isBranch, isStream } from '../core/access/names.ts';

export function configOption(): Option {
  return new Option('--config <file>', "the gateway's settings").default('./rowfence.yaml');
}

export function serverOption(): Option {
  return new Option('--server <path>', 'which of the "servers" in the settings, such as /billing');
}

export function jsonOption(): Option {
  return new Option('--json', 'print JSON');
}

/** The parser of an option that may be given several times. */
export function repeated(value: string, earlier: readonly string[] = []): string[] {
  return [...earlier, value];
}

/** The parser of an option that names a branch. Were the last of two to win, it could widen the first. */
export function branch(text: string, earlier?: string): string {
  if (earlier !== undefined) throw new InvalidArgumentError('Give it once.');
  if (!isBranch(text)) throw new InvalidArgumentError('Give one branch: a name that ends in "/", such as acmeCo/.');
  return text;
}

/** The parser of an option that names a stream. */
export function stream(text: string): string {
  if (!isStream(text)) throw new InvalidArgumentError('Give one stream, such as alpha or acmeCo/prod.');
  return text;
}

/** Ends a command's help with example command lines. */
export function withExample(command: Command, ...lines: string[]): Command {
  return command.addHelpText('after', `\nExample:\n${lines.map((line) => `  ${line}`).join('\n')}`);
}
