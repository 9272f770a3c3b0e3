import { expect } from 'vitest';
import { Json } from '../../gateway/core/json.ts';
import { ACCEPT } from './client.ts';
import { refOf } from './messages.ts';
import { useGateway } from './rig.ts';

export const WAYS = ['mcp', 'route'];

const written = (value) => (typeof value === 'string' ? value : JSON.stringify(value));

/**
 * A gateway whose every tool is offered over MCP and at `GET` and `POST /NAME`, before an upstream that records what
 * it gets. `subjects` maps each caller to its streams. Arguments and payloads given as text are sent as they are.
 */
export function useFitting({ tools, ...policy }, subjects) {
  const rules = Object.entries(tools).map(([name, rule]) => [
    name,
    { classes: ['stream-state'], routes: [`GET /${name}`, `POST /${name}`], ...rule },
  ]);
  const rig = useGateway({
    policy: { ...policy, tools: Object.fromEntries(rules) },
    bindings: Object.entries(subjects).map(([subject, streams]) => ({ subject, streams })),
  });

  /** Gives the answer's text, the denial's cause if there is one, and what the upstream received, if anything. */
  async function send(method, path, { as = 'one', headers = {}, body, answer = '{}' } = {}) {
    rig.upstream.received.length = 0;
    rig.answers(answer);
    const { status, text } = await rig.send(method, path, { as, body, headers: { ...ACCEPT, ...headers } });
    const ref = refOf(text);
    return { status, text, ref, cause: ref && (await rig.gateway.cause({ text })), received: rig.upstream.received[0] };
  }

  /** Calls a tool. `sent` is the text of the arguments that reached the upstream. */
  async function call(way, tool, given = {}, { payload = {}, ...options } = {}) {
    if (way === 'route') {
      const outcome = await send('POST', `/${tool}`, { ...options, body: written(given), answer: written(payload) });
      return { ...outcome, sent: outcome.received?.body };
    }
    const body = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"${tool}","arguments":${written(given)}}}`;
    const content = JSON.stringify([{ type: 'text', text: written(payload) }]);
    const answer = `{"jsonrpc":"2.0","id":1,"result":{"content":${content},"structuredContent":${written(payload)}}}`;
    const outcome = await send('POST', '/mcp', { ...options, body, answer });
    return {
      ...outcome,
      sent: outcome.received && Json.ofChecked(outcome.received.body).get('params', 'arguments')?.raw,
    };
  }

  return { rig, send, call };
}

/** The call reached the upstream, and its answer the caller. */
export async function allowed(pending) {
  const outcome = await pending;
  expect({ status: outcome.status, cause: outcome.cause }, outcome.text).toEqual({ status: 200, cause: undefined });
  expect(outcome.received).toBeDefined();
  return outcome;
}

/** The call was denied, and the upstream never heard of it. */
export async function stopped(pending, cause) {
  const outcome = await pending;
  expect({ cause: outcome.cause, received: outcome.received }, outcome.text).toEqual({ cause, received: undefined });
  return outcome;
}

/** The upstream answered, and the boundary check refused the answer. */
export async function refused(pending) {
  const outcome = await pending;
  expect(outcome.cause, outcome.text).toBe('boundary-violation');
  return outcome;
}
