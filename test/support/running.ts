import { once } from 'node:events';
import { request as plainRequest } from 'node:http';
import { request as tlsRequest } from 'node:https';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { startIssuer } from './issuer.ts';
import { Site } from './site.ts';
import { sendJson, startUpstream } from './upstream.ts';

export const TOOLS = {
  rows: { classes: ['stream-state'], routes: ['GET /rows', 'POST /rows'] },
  cost: { classes: ['cost'], routes: ['GET /cost'] },
};
const BINDINGS = [
  { subject: 'acme', streams: ['alpha'] },
  { subject: 'other', streams: ['beta'] },
  { subject: 'root', streams: ['*'] },
];

/** Waits for something that must come, however loaded the machine is. */
export async function until(condition) {
  for (const deadline = Date.now() + 45_000; Date.now() < deadline; await sleep(20)) {
    const value = await condition();
    if (value) return value;
  }
  throw new Error(`It never came: ${condition}`);
}

/** A site with an issuer, an upstream and three tenants, for tests of how a gateway runs. */
export async function createRig({ policy = {}, bindings = [] } = {}) {
  const [issuer, upstream] = await Promise.all([startIssuer(), startUpstream()]);
  const settings = { issuers: [issuer.entry], upstream: { url: upstream.url } };
  const site = await Site.create({ settings, policy: { tools: TOOLS, ...policy } });
  site.write('bindings.yaml', [...BINDINGS, ...bindings]);
  await site.ok('identity', 'apply', 'bindings.yaml', '--actor', 'test');

  return {
    site,
    issuer,
    upstream,
    bearer: async (sub, claims = {}) => ({ authorization: `Bearer ${await issuer.token({ sub, ...claims })}` }),
    /** Leaves the next request unanswered, and gives its response. */
    hold: () =>
      new Promise((resolve) => {
        upstream.answer = (_request, response) => resolve(response);
      }),
    answers(...answer) {
      upstream.answer = (_request, response) => sendJson(response, ...answer);
    },
    async serve(more = {}, options = {}) {
      site.writeSettings({ ...settings, ...more });
      return withClient(await site.serve(options), this);
    },
    close: () => Promise.all([site.close(), upstream.close(), issuer.close()]),
  };
}

function withClient(gateway, rig) {
  /** Sends a request on a connection of its own. `as` is a subject, or `null` for no token. */
  async function send(path, { as = 'acme', headers = {}, body = undefined, ...options } = {}) {
    const request = (gateway.url.startsWith('https') ? tlsRequest : plainRequest)(gateway.url, {
      path,
      agent: false,
      method: body === undefined ? 'GET' : 'POST',
      headers: {
        ...(as && (await rig.bearer(as))),
        ...(body !== undefined && { 'content-type': 'application/json' }),
        ...headers,
      },
      ...options,
    });
    return request.on('error', () => {}).end(body);
  }
  const open = async (path, options) => (await once(await send(path, options), 'response'))[0];
  async function metrics() {
    const response = await fetch(`${gateway.admin}/metrics`);
    if (!response.ok) throw new Error(await response.text());
    return parseMetrics(await response.text());
  }
  const metric = async (series) => (await metrics()).get(series);

  return {
    ...gateway,
    send,
    open,
    metrics,
    metric,
    call: async (path, options = {}) => follow(await open(path, options)).ended,
    stream: async (path, options = {}) => follow(await open(path, options)),
    /** A socket for requests that no client library would write. */
    raw() {
      const { hostname, port } = new URL(gateway.url);
      const socket = connect(Number(port), hostname).on('error', () => {});
      const raw = { socket, text: '', closed: new Promise((resolve) => socket.on('close', resolve)) };
      socket.on('data', (chunk) => {
        raw.text += chunk.toString('latin1');
      });
      return raw;
    },
    async ready() {
      const response = await fetch(`${gateway.admin}/readyz`);
      return [response.status, await response.text()];
    },
    said: (message) => gateway.events.map((line) => JSON.parse(line)).filter(({ msg }) => msg === message),
    /** The cause that was logged for an answer's ref. */
    cause: async ({ text }) => (await gateway.logged(/[0-9a-f]{32}/.exec(text)?.[0] ?? text)).cause,
    /** Waits until no request is open and no byte is held. */
    settled: () =>
      until(async () => {
        const now = await metrics();
        return now.get('rowfence_open_requests') === 0 && now.get('rowfence_buffered_bytes') === 0;
      }),
  };
}

/** Collects a response as it comes. `ended` gives it once it is over, with whether it was `complete`. */
export function follow(response) {
  const answer = { status: response.statusCode, headers: response.headers, text: '', response };
  response.setEncoding('utf8').on('error', () => {});
  response.on('data', (text) => {
    answer.text += text;
  });
  answer.ended = closeOf(response).then(() => ({ ...answer, complete: response.complete }));
  return answer;
}

/** Unlike `once`, it takes no notice of an error before the close. */
export function closeOf(stream) {
  return new Promise((resolve) => (stream.closed ? resolve() : stream.once('close', resolve)));
}

/** Each series as it is written, such as `name{label="value"}`, with its value. */
function parseMetrics(text) {
  const samples = text.split('\n').filter((line) => line && !line.startsWith('#'));
  return new Map(samples.map((line) => [line.replace(/ \S+$/, ''), Number(line.split(' ').at(-1))]));
}

export function startEvents(response, headers = {}) {
  response.writeHead(200, { 'content-type': 'text/event-stream', ...headers }).flushHeaders();
  return response;
}

export function event(data) {
  return `data: ${JSON.stringify(data)}\n\n`;
}

export function rpc(method, params = {}, id = 1) {
  return JSON.stringify({ jsonrpc: '2.0', id, method, params });
}

/** Writes a chunk again and again, as fast as it is taken, until the stream closes. `bytes` counts what was taken. */
export function flood(stream, chunk) {
  const flow = {
    bytes: 0,
    closed: closeOf(stream),
    /** Gives the count once it has stood still for half a second. */
    async stalled() {
      for (let before = 0; before !== flow.bytes && flow.bytes < 2 ** 28; await sleep(500)) before = flow.bytes;
      return flow.bytes;
    },
  };
  const more = () => {
    do flow.bytes += chunk.length;
    while (stream.write(chunk));
  };
  stream.on('drain', more).on('error', () => {});
  more();
  return flow;
}
