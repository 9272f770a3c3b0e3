import { expect, test, vi } from 'vitest';
import { Checked } from '../../../gateway/core/answer/checked.ts';
import { inspectionOf } from '../../../gateway/core/answer/inspection.ts';
import { checkResources } from '../../../gateway/core/mcp/embedded.ts';
import { NO_CALL } from '../../../gateway/core/request/authorize.ts';
import { NO_BYTES } from '../../../gateway/proxy/budget.ts';
import { principalOf, rulebookOf } from '../../support/rules.ts';

const rulebook = rulebookOf({ resources: { 'note://{id}': { classes: ['open'], watch: ['team'] } } });
const inspection = inspectionOf(rulebook, principalOf(rulebook, 'alpha'), NO_CALL, 'message');
const text = JSON.stringify(Array(20_000).fill({ team: 'alpha' }));
const LARGE = [{ type: 'resource', resource: { uri: 'note://1', text } }];
const MANY = Array.from({ length: 1000 }, (_, id) => ({ type: 'resource_link', uri: `note://${id}` }));

async function check(content, pause) {
  const message = await Checked.json([Buffer.from(JSON.stringify({ id: 1, result: { content } }))], inspection);
  await checkResources(message, { ...inspection, pause });
}

test.each([
  ['one large resource', LARGE],
  ['many links', MANY],
])('a result with %s is checked in steps', async (_what, content) => {
  const pause = vi.fn();
  await check(content, pause);
  expect(pause.mock.calls.length).toBeGreaterThan(2);
});

test('a call that is ended within the check of a resource is not taken for a leak', async () => {
  const pause = vi.fn().mockRejectedValue(NO_BYTES).mockReturnValueOnce(undefined);
  await expect(check(LARGE, pause)).rejects.toBe(NO_BYTES);
});
