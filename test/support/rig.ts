import { globalAgent } from 'node:http';
import { afterAll, beforeAll, beforeEach, expect } from 'vitest';
import { createClient } from './client.ts';
import { startIssuer } from './issuer.ts';
import { event, refOf, startEvents } from './messages.ts';
import { Site } from './site.ts';
import { sendJson, startUpstream } from './upstream.ts';

export { ACCEPT } from './client.ts';
export { asText, event, refOf, startEvents } from './messages.ts';

/**
 * A site with an issuer, and an upstream that answers as it is told to. The rig is a client of `rig.gateway`, or of the
 * `gateway` in a request's options. A request is sent `as` a subject, with more `claims`; `as: null` sends no token.
 */
export function createRig({ policy, settings = {}, bindings = [], subjectClaim = 'sub' }) {
  function settingsWith(more = {}) {
    const all = { issuers: [{ ...rig.issuer.entry, subject_claim: subjectClaim }], ...settings, ...more };
    return { ...all, upstream: { url: rig.upstream.url, ...all.upstream } };
  }

  async function request(gateway, method, path, { as = 'acme', claims, ...options } = {}) {
    return gateway.request(method, path, { token: as && (await rig.token(as, claims)), ...options });
  }

  const rig = {
    async start() {
      [rig.upstream, rig.issuer] = await Promise.all([startUpstream(), startIssuer()]);
      rig.site = await Site.create({ settings: settingsWith(), policy });
      if (bindings.length > 0) await rig.apply(bindings);
      return rig;
    },
    close: () => Promise.all([rig.site?.close(), rig.upstream?.close(), rig.issuer?.close()]),

    /** Starts a gateway under more settings. Its client takes `as` too, and makes a connection for each request. */
    async serve(more, options) {
      rig.site.writeSettings(settingsWith(more));
      const gateway = await rig.site.serve(options);
      return { ...gateway, ...createClient((...asked) => request(gateway, ...asked)) };
    },

    apply: (rows) => rig.site.apply(...rows),
    token: (sub = 'acme', claims = {}) => rig.issuer.token({ sub, ...claims }),
    bearer: async (sub, claims) => ({ authorization: `Bearer ${await rig.token(sub, claims)}` }),
    ...createClient((method, path, { gateway = rig.gateway, ...options } = {}) =>
      request(gateway, method, path, { agent: globalAgent, ...options }),
    ),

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

    /** Has the upstream leave the next request unanswered, and gives its response. */
    hold: () =>
      new Promise((resolve) => {
        rig.upstream.answer = (_request, response) => resolve(response);
      }),

    /** What the upstream received last. */
    get last() {
      return rig.upstream.received.at(-1);
    },

    /** Requires that an answer holds the one denial, and gives the cause that was logged for it. */
    async causeOf(pending) {
      const answer = await pending;
      expect(refOf(answer.text), answer.text).toBeDefined();
      return rig.gateway.cause(answer);
    },

    /** The same, for a denial that must come before the upstream is called. */
    async refusal(send) {
      const before = rig.upstream.received.length;
      const cause = await rig.causeOf(send());
      expect(rig.upstream.received).toHaveLength(before);
      return cause;
    },
  };
  return rig;
}

/** One rig for a test file that starts gateways itself. Each test begins with a blank upstream. */
export function useRig(options) {
  const rig = createRig(options);
  beforeAll(() => rig.start());
  beforeEach(() => {
    rig.upstream.received.length = 0;
    rig.answers({});
  });
  afterAll(() => rig.close());
  return rig;
}

/** The same, with `rig.gateway` started. */
export function useGateway(options) {
  const rig = useRig(options);
  beforeAll(async () => {
    rig.gateway = await rig.site.serve();
  });
  return rig;
}
