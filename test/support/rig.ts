import { request as httpRequest } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { createParser } from 'eventsource-parser';
import { afterAll, beforeAll, beforeEach, expect } from 'vitest';
import { startIssuer } from './issuer.ts';
import { Site } from './site.ts';
import { sendJson, startUpstream } from './upstream.ts';

const DENIAL = /\{"error":\{"class":"access-denied","ref":"([\w-]+)"\}\}/;

export const ACCEPT = { accept: 'application/json, text/event-stream' };

/**
 * One built gateway for a test file, before an upstream that answers as each test tells it to. Requests are sent as
 * they are written: no client tidies their paths or headers.
 */
export function useGateway({ policy, settings = {}, bindings, subjectClaim = 'sub' }) {
  const rig = {
    token: (sub = 'acme', claims = {}) => rig.issuer.token({ sub, ...claims }),

    /** Resolves at the answer's head. `as: null` sends no token. */
    async open(method, path, { as = 'acme', claims, headers = {}, body, gateway = rig.gateway } = {}) {
      const isValue = body !== undefined && typeof body !== 'string' && !Buffer.isBuffer(body);
      const bytes = isValue ? JSON.stringify(body) : body;
      const all = {
        ...(as && { authorization: `Bearer ${await rig.token(as, claims)}` }),
        ...(body !== undefined && { 'content-type': 'application/json', 'content-length': Buffer.byteLength(bytes) }),
        ...headers,
      };
      return new Promise((resolve, reject) => {
        httpRequest(gateway.url, { method, path, headers: all }, resolve).on('error', reject).end(bytes);
      });
    },

    async send(method, path, options) {
      const response = await rig.open(method, path, options);
      const bytes = await buffer(response);
      const { statusCode: status, headers } = response;
      const text = bytes.toString();
      const events = [];
      createParser({ onEvent: (event) => events.push(event) }).feed(text);
      const isStream = headers['content-type'] === 'text/event-stream';
      const json = () => JSON.parse(isStream ? events.at(-1).data : text);
      return { status, headers, bytes, text, events, json };
    },

    get: (path, options) => rig.send('GET', path, options),

    post: (body, { headers, ...options } = {}) =>
      rig.send('POST', '/mcp', { ...options, body, headers: { ...ACCEPT, ...headers } }),

    rpc: (method, params, { id = 1, ...options } = {}) => rig.post({ jsonrpc: '2.0', id, method, params }, options),

    call: (name, args, options) => rig.rpc('tools/call', { name, arguments: args }, options),

    /** Has the upstream answer each request with these bytes or this value. */
    answers(body, status = 200, headers = {}) {
      rig.upstream.answer = (_request, response) => sendJson(response, body, status, headers);
    },

    /** Has the upstream answer each JSON-RPC request with a result, as JSON or as one event. */
    results(result, { sse = false, headers = {} } = {}) {
      rig.upstream.answer = ({ body }, response) => {
        const message = { jsonrpc: '2.0', id: JSON.parse(body).id, result };
        if (sse) startEvents(response, headers).end(event(message));
        else sendJson(response, message, 200, headers);
      };
    },

    /** What the upstream received last. */
    get last() {
      return rig.upstream.received.at(-1);
    },

    /** Requires that an answer holds the one denial, and gives the cause that was logged for it. */
    async causeOf(answer) {
      const { text } = await answer;
      expect(text).toMatch(DENIAL);
      return (await rig.gateway.logged(refOf(text))).cause;
    },

    /** The same, for a denial that must come before the upstream is called. */
    async refusal(send) {
      const before = rig.upstream.received.length;
      const cause = await rig.causeOf(send());
      expect(rig.upstream.received).toHaveLength(before);
      return cause;
    },

    async apply(rows) {
      rig.site.write('rows.yaml', rows);
      await rig.site.ok('identity', 'apply', 'rows.yaml', '--actor', 'test');
    },
  };

  beforeAll(async () => {
    [rig.upstream, rig.issuer] = await Promise.all([startUpstream(), startIssuer()]);
    const upstream = { url: rig.upstream.url, ...settings.upstream };
    const issuers = [{ ...rig.issuer.entry, subject_claim: subjectClaim }];
    rig.site = await Site.create({ settings: { issuers, ...settings, upstream }, policy });
    await rig.apply(bindings);
    rig.gateway = await rig.site.serve();
  });
  beforeEach(() => {
    rig.upstream.received.length = 0;
    rig.answers({});
  });
  afterAll(() => Promise.all([rig.site?.close(), rig.upstream?.close(), rig.issuer?.close()]));
  return rig;
}

export function refOf(text) {
  return DENIAL.exec(text)?.[1];
}

export function startEvents(response, headers = {}) {
  response.writeHead(200, { 'content-type': 'text/event-stream', ...headers }).flushHeaders();
  return response;
}

export function event(message, id) {
  return `${id === undefined ? '' : `id: ${id}\n`}data: ${JSON.stringify(message)}\n\n`;
}

/** A tool's result with a value as embedded JSON text. */
export function asText(value) {
  return { content: [{ type: 'text', text: JSON.stringify(value) }] };
}
