import { expect, onTestFinished, test } from 'vitest';
import { startCollector } from '../support/collector.ts';
import { PLAIN_POLICY, PLAIN_SERVER, useCommand } from '../support/command.ts';

const rig = useCommand({ policy: PLAIN_POLICY, bindings: [{ subject: 'acme', streams: ['alpha'] }] });

test("a command is told the gateway's span in _meta, and nothing of the collector", async () => {
  const collector = await startCollector();
  onTestFinished(() => collector.close());
  const gateway = await rig.run({ command: PLAIN_SERVER }, {}, { env: collector.env });
  const client = await gateway.session();
  const traceId = 'a'.repeat(32);
  const headers = { traceparent: `00-${traceId}-${'b'.repeat(16)}-01` };

  const answer = await client.call('raw', { text: '{"jsonrpc":"2.0","id":ID,"result":{"heard":LINE}}\n' }, { headers });
  const [own, sent] = await collector.trace(traceId);
  expect(sent).toMatchObject({ name: 'tools/call raw', parentSpanId: own.spanId, isError: false });
  expect(sent.attributes['network.transport']).toBe('pipe');
  expect(Object.keys(sent.attributes).filter((name) => /^(?:http|server|url)\./.test(name))).toEqual([]);
  expect(answer.json().result.heard.params._meta).toEqual({ traceparent: `00-${traceId}-${sent.spanId}-01` });
  expect(JSON.stringify((await client.whoami()).env)).not.toContain('OTEL');
});
