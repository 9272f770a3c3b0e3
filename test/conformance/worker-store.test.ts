import { readFileSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { createRig } from '../support/rig.ts';
import { threeTenants } from '../support/tenants.ts';
import { until } from '../support/waiting.ts';

test('idle workers follow the store while their primary stands still', async () => {
  const rig = await createRig(threeTenants()).start();
  onTestFinished(() => rig.close());
  const gateway = await rig.serve({}, { args: ['--workers', '2'] });
  const store = rig.site.path('.rowfence/bindings.jsonl');
  // On a busy machine, a second can be too short for a worker to look.
  const refusal = await until(async () => {
    const before = readFileSync(store);
    gateway.child.kill('SIGSTOP');
    try {
      await rig.site.enroll('other', `gamma${before.length}`);
      await sleep(1000);
      const after = readFileSync(store);
      writeFileSync(store, before);
      gateway.child.kill('SIGCONT');
      const [status, text] = await gateway.ready();
      writeFileSync(store, after);
      return status === 503 && text;
    } finally {
      gateway.child.kill('SIGCONT');
    }
  });
  expect(refusal).toMatch(/^store: .*rolled back/);
});
