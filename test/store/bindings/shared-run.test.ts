import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { sharedRun } from '../../../gateway/store/waiting.ts';

test('callers that arrive during a run share the next one, which starts when it has ended', async () => {
  const runs = [];
  const run = sharedRun(() => new Promise((resolve, reject) => runs.push({ resolve, reject })));
  const first = run();
  await setImmediate();
  const later = [run(), run()];
  await setImmediate();
  expect(runs).toHaveLength(1);
  runs[0].reject(new Error('failed'));
  await expect(first).rejects.toThrow('failed');
  await setImmediate();
  runs[1].resolve('second');
  expect(await Promise.all(later)).toEqual(['second', 'second']);
  expect(runs).toHaveLength(2);
});
