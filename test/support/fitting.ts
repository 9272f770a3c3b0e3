import { expect } from 'vitest';
import { Json } from '../../gateway/core/json.ts';
import { Site } from './site.ts';
import { sendJson, startUpstream } from './upstream.ts';

export const WAYS = ['mcp', 'route'];

const asText = (value) => (typeof value === 'string' ? value : JSON.stringify(value));

/**
 * A gateway whose every tool is offered over MCP and at `GET` and `POST /NAME`, before an upstream that records what
 * it gets. `subjects` maps each caller to its streams. Arguments and payloads given as text are sent as they are.
 */
export async function startFitting({ tools, ...policy }, subjects) {
  const upstream = await startUpstream();
  const rules = Object.entries(tools).map(([name, rule]) => [
    name,
    { classes: ['stream-state'], routes: [`GET /${name}`, `POST /${name}`], ...rule },
  ]);
  const site = await Site.create({
    settings: { upstream: { url: upstream.url } },
    policy: { ...policy, tools: Object.fromEntries(rules) },
  });
  site.write(
    'tenants.yaml',
    Object.entries(subjects).map(([subject, streams]) => ({ subject, streams })),
  );
  await site.ok('identity', 'apply', 'tenants.yaml', '--actor', 'test');
  const minted = Object.keys(subjects).map(async (subject) => [subject, await site.mint(subject)]);
  const tokens = Object.fromEntries(await Promise.all(minted));
  const gateway = await site.serve();

  /** Gives the answer's text, the denial's cause if there is one, and what the upstream received, if anything. */
  async function send(method, path, { as = 'one', headers = {}, body, answer = '{}' } = {}) {
    upstream.received.length = 0;
    upstream.answer = (_request, response) => sendJson(response, answer);
    const response = await fetch(gateway.url + path, {
      method,
      body,
      headers: {
        authorization: `Bearer ${tokens[as]}`,
        accept: 'application/json, text/event-stream',
        ...(body !== undefined && { 'content-type': 'application/json' }),
        ...headers,
      },
    });
    const text = await response.text();
    const ref = /"class":"access-denied","ref":"(\w+)"/.exec(text)?.[1];
    const cause = ref && (await gateway.logged(ref)).cause;
    return { status: response.status, text, ref, cause, received: upstream.received[0] };
  }

  /** Calls a tool. `sent` is the text of the arguments that reached the upstream. */
  async function call(way, tool, given = {}, { payload = {}, ...options } = {}) {
    if (way === 'route') {
      const outcome = await send('POST', `/${tool}`, { ...options, body: asText(given), answer: asText(payload) });
      return { ...outcome, sent: outcome.received?.body };
    }
    const body = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"${tool}","arguments":${asText(given)}}}`;
    const content = JSON.stringify([{ type: 'text', text: asText(payload) }]);
    const answer = `{"jsonrpc":"2.0","id":1,"result":{"content":${content},"structuredContent":${asText(payload)}}}`;
    const outcome = await send('POST', '/mcp', { ...options, body, answer });
    return {
      ...outcome,
      sent: outcome.received && Json.ofChecked(outcome.received.body).get('params', 'arguments')?.raw,
    };
  }

  return { site, gateway, send, call, close: () => Promise.all([site.close(), upstream.close()]) };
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
