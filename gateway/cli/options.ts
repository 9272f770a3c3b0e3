import { type Command, Option } from 'commander';

export function configOption(): Option {
  return new Option('--config <file>', "the gateway's settings").default('./rowfence.yaml');
}

export function jsonOption(): Option {
  return new Option('--json', 'print JSON');
}

/** The parser of an option that may be given several times. */
export function repeated(value: string, earlier: readonly string[] = []): string[] {
  return [...earlier, value];
}

/** Ends a command's help with example command lines. */
export function withExample(command: Command, ...lines: string[]): Command {
  return command.addHelpText('after', `\nExample:\n${lines.map((line) => `  ${line}`).join('\n')}`);
}
