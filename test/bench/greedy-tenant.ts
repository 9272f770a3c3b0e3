// The greedy tenants of fairness.ts. Run as a process, this is one of them and its upstream.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client } from 'undici';
import { rows, toolResult } from '../core/scanner/answers.ts';
import { flood } from '../support/waiting.ts';

const REQUEST_BYTES = 3_900_000;
const EVENT = 'data: {"stream":"alpha"}\n\n';
const ROWS_A_MEBIBYTE = Math.round(2 ** 30 / toolResult(JSON.stringify(rows(1024))).length);

const times = (count, make) => Array.from({ length: Math.floor(count) }, (_, index) => make(index));
const rpc = (method, params) => `{"jsonrpc":"2.0","id":1,"method":"${method}","params":${params}}`;
export const callOf = (name, args = '{}') => rpc('tools/call', `{"name":"${name}","arguments":${args}}`);
const emptyObjects = () => `[${times(REQUEST_BYTES / 3, () => '{}')}]`;
const mebibyte = (streamOf?, share = 1) => toolResult(JSON.stringify(rows(ROWS_A_MEBIBYTE * share, streamOf)));
const lastIsForeign = (index) => (index === ROWS_A_MEBIBYTE - 1 ? 'beta' : 'alpha');

const stream = (connections, text = EVENT) => ({ connections, path: '/rows', endless: text });
const sends = (connections, body, more = {}) => ({ connections, body, ...more });
const fetches = (connections, answer, tool = 'rows') => ({ connections, body: () => callOf(tool), answer });

export const TOOLS = {
  rows: { classes: ['stream-state'], routes: ['GET /rows', 'POST /rows'] },
  form: { classes: ['stream-state'], routes: ['POST /form'], body: 'form' },
  bulk: { classes: ['stream-state'], routes: ['POST /bulk'], accepts: ['title'] },
  drop: { classes: ['stream-state'], accepts: [], each: { row: '/*', at: '/stream', else: 'drop' } },
  query: { classes: ['stream-state'], inject: { argument: 'query', promql: 'tenant' } },
};

export const USUAL = {
  'one stream of 26-byte events': stream(1),
  'four such streams': stream(4),
  '3.9 MB requests of {}, one connection': sends(1, () => callOf('rows', `{"list":${emptyObjects()}}`)),
  '3.9 MB requests of {}, 16 connections': sends(16, () => callOf('rows', `{"list":${emptyObjects()}}`)),
  '64 answers of 1 MiB': fetches(64, mebibyte),
  '64 answers of 1 MiB, refused': { ...fetches(64, () => mebibyte(lastIsForeign)), isRefused: true },
};

export const UNUSUAL = {
  '256 answers of 64 KiB': fetches(256, () => mebibyte(undefined, 1 / 16)),
  '16 answers of 1 MiB, half the rows dropped': fetches(16, () => mebibyte((n) => (n % 2 ? 'beta' : 'alpha')), 'drop'),
  'four streams of comments': stream(4, ':\n'),
  'events of 100,000 lines': stream(4, `data: [\n${'data: 1,\n'.repeat(100_000)}data: 1]\n\n`),
  'lists of 3,000 tools': sends(4, () => rpc('tools/list', '{}'), {
    answer() {
      const inputSchema = { type: 'object', properties: { stream: { type: 'string', enum: ['alpha', 'beta'] } } };
      return JSON.stringify({ id: 1, result: { tools: times(3000, () => ({ name: 'rows', inputSchema })) } });
    },
  }),
  '100 PromQL queries a call': sends(4, () =>
    callOf('query', JSON.stringify({ query: times(100, () => times(200, () => 'up').join(' + ')) })),
  ),
  'one argument of 3.9 MB': sends(4, () =>
    callOf('rows', JSON.stringify({ text: 'a line\n'.repeat(REQUEST_BYTES / 8) })),
  ),
  '480,000 names in one argument': sends(4, () =>
    callOf('rows', `{"stream":[${times(REQUEST_BYTES / 8, () => '"alpha"')}]}`),
  ),
  '1.3 million rows under accepts': sends(4, emptyObjects, { path: '/bulk' }),
  '350,000 arguments': sends(4, () => callOf('rows', `{${times(350_000, (n) => `"${n}":0`)}}`)),
  'a form of 975,000 fields': sends(4, () => 'a=1&'.repeat(REQUEST_BYTES / 4), {
    path: '/form',
    type: 'application/x-www-form-urlencoded',
  }),
};

async function beGreedy(name, port, url, token) {
  const { connections, path = '/mcp', type = 'application/json', endless, ...load } = { ...USUAL, ...UNUSUAL }[name];
  const answer = Buffer.from(load.answer?.() ?? toolResult('[]'));
  const events = endless && Buffer.from(endless.repeat(Math.ceil(65_536 / endless.length)));
  const upstream = createServer((request, response) =>
    request.resume().on('end', () => {
      response.writeHead(200, { 'content-type': events ? 'text/event-stream' : 'application/json' });
      if (events) flood(response, events);
      else response.end(answer);
    }),
  );
  await once(upstream.listen(Number(port), '127.0.0.1'), 'listening');

  const counts = { calls: 0, bytes: 0, unexpected: 0, ms: 1 };
  const startedAt = performance.now();
  const body = load.body && Buffer.from(load.body());
  const headers = { authorization: `Bearer ${token}`, 'content-type': type };
  const request = { method: body ? 'POST' : 'GET', path: `/greedy${path}`, headers, body };
  times(connections, async () => {
    for (const client = new Client(url); ; counts.calls++) {
      const response = await client.request(request);
      let isRefused;
      for await (const chunk of response.body) {
        isRefused ??= chunk.subarray(0, 200).includes('access-denied');
        counts.bytes += chunk.length;
        counts.ms = performance.now() - startedAt;
      }
      if (response.statusCode !== 200 || isRefused !== Boolean(load.isRefused)) counts.unexpected++;
    }
  });
  // Its calls take turns and so end together, and a count between two rounds would be too low.
  process.on('message', async () => {
    const round = (Math.floor(counts.calls / connections) + 1) * connections;
    while (!endless && counts.calls < round) await sleep(10);
    process.send(counts);
  });
  process.send('begun');
}

if (process.send) await beGreedy(...process.argv.slice(2));
