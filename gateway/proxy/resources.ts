import { Batch } from './batch.ts';
import { Budget, NO_BYTES, NO_FILES } from './budget.ts';
import { Turns } from './turns.ts';

/** The processor, memory and open files, as tenants share them. */
export interface Resources {
  readonly batch: Batch;
  readonly turns: Turns;
  readonly budget: Budget;
  readonly files: Budget;
}

export function resources(bytes: number, calls: number): Resources {
  const batch = new Batch();
  return { batch, turns: new Turns(batch), budget: new Budget(bytes, NO_BYTES), files: new Budget(calls, NO_FILES) };
}
