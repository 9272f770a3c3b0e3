import { beforeEach, describe, expect, test } from 'vitest';
import { asText, event, startEvents, useGateway } from '../support/rig.ts';
import { until } from '../support/waiting.ts';

const classes = ['stream-state'];
const rig = useGateway({
  policy: {
    tools: {
      rows: { classes, routes: ['GET /rows'] },
      file: { classes, opaque: 'allow', routes: ['GET /file'] },
      feed: { classes, routes: ['GET /feed/:slug'] },
      steer: { classes, needs: 'write', routes: ['GET /FEED/:slug'] },
    },
  },
});
const enroll = (...streams) => rig.site.enroll('acme', ...streams);
const revoke = () => rig.site.ok('identity', 'revoke', '--subject', 'acme', '--actor', 'test');
beforeEach(() => enroll('alpha=write', 'gamma'));

const ALPHA = { stream: 'alpha' };

describe.each([
  ['a route', () => rig.get('/rows'), (payload) => payload],
  ['MCP', () => rig.call('rows', {}), (payload) => ({ jsonrpc: '2.0', id: 1, result: asText(payload) })],
])('an answer over %s', (_protocol, send, wrap) => {
  describe.each([
    ['has not begun', 0],
    ['lacks only its last byte', -1],
  ])('that %s', (_when, cut) => {
    async function answerAfter(change, payload) {
      const holding = rig.hold();
      const answer = send();
      const response = (await holding).setHeader('content-type', 'application/json');
      const text = JSON.stringify(wrap(payload));
      if (cut) response.write(text.slice(0, cut));
      await change();
      response.end(text.slice(cut));
      return answer;
    }

    test.each([
      ['is revoked', revoke, ALPHA, 'unbound'],
      ['loses the stream that it names', () => enroll('gamma'), ALPHA, 'boundary-violation'],
      ['is enrolled for another stream, though it names none', () => enroll('beta'), { total: 5 }, 'binding-changed'],
    ])('is denied when the caller %s', async (_what, change, payload, cause) => {
      expect(await rig.causeOf(answerAfter(change, payload))).toBe(cause);
    });

    test('is delivered when the caller loses only another stream', async () => {
      expect((await answerAfter(() => enroll('alpha'), ALPHA)).json()).toEqual(wrap(ALPHA));
    });
  });
});

test.each([
  ['a file', '/file', (response) => response.writeHead(200, { 'content-type': 'text/csv' }).end('a,b')],
  ['an empty answer', '/rows', (response) => response.writeHead(204).end()],
  ['an error page', '/rows', (response) => response.writeHead(500, { 'content-type': 'text/html' }).end()],
])('%s is denied to a caller who was revoked meanwhile', async (_what, path, finish) => {
  const holding = rig.hold();
  const answer = rig.get(path);
  const response = await holding;
  await revoke();
  finish(response);
  expect(await rig.causeOf(answer)).toBe('unbound');
});

test.each([
  ['whole', (response) => response.writeHead(404, { 'content-type': 'application/json' }).end()],
  ['an error page', (response) => response.writeHead(404).end()],
])(
  'a "not found" that one who held every row would have got %s is a denial once it holds less',
  async (_how, finish) => {
    await enroll('*');
    const holding = rig.hold();
    const answer = rig.get('/rows');
    const response = await holding;
    await enroll('alpha');
    finish(response);
    expect(await rig.causeOf(answer)).toBe('not-found');
  },
);

test('a stream on a route that overlaps a second rule ends when the caller loses what that rule needs', async () => {
  const holding = rig.hold();
  const opening = rig.stream('GET', '/feed/alpha');
  const response = startEvents(await holding);
  response.write(event({ ...ALPHA, n: 1 }));
  const stream = await opening;
  await until(() => stream.text.includes('"n":1'));
  await enroll('alpha', 'gamma=write');
  response.end(event({ ...ALPHA, n: 2 }));
  expect((await stream.ended).text).not.toContain('"n":2');
  expect(await rig.causeOf(stream.ended)).toBe('argument-outside-slice');
});

test.each([
  [
    'a result that comes as an event',
    () => enroll('beta'),
    'binding-changed',
    (response) => startEvents(response).end(event({ id: 1, result: asText({ total: 5 }) })),
  ],
  ["an error page's status", revoke, 'unbound', (response) => response.writeHead(409).end('<p>Taken')],
])('%s does not reach a caller who has lost its slice', async (_what, change, cause, finish) => {
  const holding = rig.hold();
  const answer = rig.call('rows', {});
  const response = await holding;
  await change();
  finish(response);
  expect(await rig.causeOf(answer)).toBe(cause);
});
