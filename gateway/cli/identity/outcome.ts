import type { Row } from '../../store/bindings/row.ts';
import { printJson } from '../output.ts';
import { describeChange, shownRow } from './flags.ts';
import { printWarnings } from './warnings.ts';

interface Done {
  /** Starts the line that people read. */
  readonly verb: string;
  /** The holder's latest row. */
  readonly row: Row;
  readonly written: number;
  readonly warnings: readonly string[];
}

/** Ends a command that changes one holder. */
export function reportDone({ verb, row, written, warnings }: Done, json: boolean | undefined): void {
  if (json) {
    printJson({ written, row: shownRow(row), warnings });
    return;
  }
  console.log(`${verb} ${describeChange(row)}`);
  printWarnings(warnings);
}

/** Ends one whose holder is not as the command needs it to be. */
export function reportRefused(problem: string, json: boolean | undefined): void {
  if (json) printJson({ written: 0, row: null, warnings: [], problem });
  else console.error(problem);
  process.exitCode = 1;
}
