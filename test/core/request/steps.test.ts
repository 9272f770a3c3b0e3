import { expect, test } from 'vitest';
import { McpMemory, mcpCall } from '../../../gateway/core/mcp/call.ts';
import { routeCall } from '../../../gateway/core/request/route-call.ts';
import { paced, STEP_LENGTH } from '../../../gateway/core/work.ts';
import { principalOf, rulebookOf } from '../../support/rules.ts';

const classes = ['open'];
const rulebook = rulebookOf({
  tools: {
    rows: { classes },
    write: { classes, rows: 'arguments' },
    query: { classes, inject: { argument: 'query', promql: 'tenant' } },
    bulk: { classes, routes: ['POST /bulk'], accepts: ['title'] },
    owned: { classes, routes: ['POST /owned'], owner: { get: '/rows/{id}', at: '/stream' } },
    form: { classes, routes: ['POST /form'], body: 'form' },
  },
});
const principal = principalOf(rulebook, 'alpha');
const times = (count, text) => Array.from({ length: count }, (_, n) => text.replace('#', n));

/** What became of a request, how often it could have paused, and the memory that it owned up to. */
async function judge(path, text) {
  const found = { pauses: 0, bytes: 0 };
  const pause = (grownBy = 0) => void Object.assign(found, { pauses: found.pauses + 1, bytes: found.bytes + grownBy });
  const type = path === '/form' ? 'application/x-www-form-urlencoded' : 'application/json';
  const request = { method: 'POST', path, headers: { 'content-type': type }, body: Buffer.from(text) };
  try {
    const read =
      path === '/mcp' ? mcpCall(rulebook, new McpMemory({}, 1), undefined, request) : routeCall(rulebook, request);
    await paced((await paced(read, pause)).authorize(principal), pause);
    return { ...found, outcome: 'allowed' };
  } catch (thrown) {
    return { ...found, outcome: thrown.cause ?? thrown.status ?? thrown };
  }
}

const call = (name, args) =>
  judge('/mcp', `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"${name}","arguments":${args}}}`);

test('a small call never pauses', async () => {
  const calls = [
    call('write', `{"stream":["alpha"],"rows":[${times(200, '{"a":#}')}]}`),
    call('query', '{"query":"sum(rate(up[5m]))"}'),
    judge('/form', 'a=1&stream=alpha'),
    judge('/bulk', '[{"title":1},{"title":2}]'),
    judge('/owned', '{"id":1}'),
  ];
  for (const found of await Promise.all(calls)) expect(found).toMatchObject({ outcome: 'allowed', pauses: 0 });
});

// Reading 100,000 characters is 24 steps, and walking them as many.
test.each([
  ['a long list', 48, () => call('rows', `{"list":[${times(33_400, '{}')}]}`)],
  ['a long string', 48, () => call('rows', `{"text":"${'\\n'.repeat(50_000)}"}`)],
  ['many names', 140, () => call('write', `{"stream":[${times(12_800, '"alpha"')}]}`)],
  ['many arguments', 170, () => call('rows', `{${times(10_000, '"k#":0')}}`)],
  ['many rows under accepts', 300, () => judge('/bulk', `[${times(33_400, '{}')}]`)],
  ['many rows under owner', 1000, () => judge('/owned', `[${times(1100, '{"id":1}')}]`)],
  ['a long form', 280, () => judge('/form', 'a=1&'.repeat(25_000))],
  ['a long query', 12, () => call('query', `{"query":"${times(200, 'up').join('+')}"}`)],
  ['many queries', 100, () => call('query', `{"query":[${times(100, '"up"')}]}`)],
])('%s is judged in steps', async (_, least, send) => {
  const { outcome, pauses } = await send();
  expect(outcome).toBe('allowed');
  expect(pauses).toBeGreaterThanOrEqual(least);
});

test('arguments count as memory, and rows that are only passed over do not', async () => {
  expect((await call('rows', `{${times(10_000, '"k#":0')}}`)).bytes).toBeGreaterThan(10_000 * 300);
  expect((await judge('/form', 'a=1&'.repeat(10_000))).bytes).toBeGreaterThan(10_000 * 150);
  expect((await call('rows', `{"rows":[${times(10_000, '{"a":#}')}]}`)).bytes).toBeLessThan(2000);
});

test('what is refused is refused wherever a step ends', async () => {
  for (let shift = 0; shift < 40; shift++) {
    const walked = await call('rows', `{"a":["${'x'.repeat(STEP_LENGTH - shift)}",{"stream":"beta"}]}`);
    expect(walked.outcome).toBe('argument-outside-slice');
    const form = (last) => judge('/form', `a=${'x'.repeat(1024 - shift)}&b=1&${last}`);
    const outcomes = await Promise.all(['stream=beta', '_method=PUT', 'c=%zz', 'c=1;d=2'].map(form));
    expect(outcomes.map(({ outcome }) => outcome)).toEqual(['argument-outside-slice', 400, 400, 400]);
  }
  expect((await judge('/bulk', `[${times(1000, '{}')},{"other":1}]`)).outcome).toBe('argument-not-accepted');
  expect((await call('write', `{"stream":[${times(1000, '"alpha"')},[[null]]]}`)).outcome).toBe('argument-not-allowed');
});
