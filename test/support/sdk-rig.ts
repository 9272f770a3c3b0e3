import { expect } from 'vitest';
import { asText } from './messages.ts';
import { useGateway, useRig } from './rig.ts';
import { connectClient } from './sdk-clients.ts';
import { SERVERS } from './sdk-servers.ts';

/** The stream of the tenant `other`. */
export const FOREIGN = 'otherCo/secret';

/** The claim in both tenants' tokens. */
export const SCOPE = { scope: 'stream-state' };

/** A policy entry that both tenants' tokens satisfy. */
export const OPEN = { classes: ['stream-state'] };

/** A tool's result that holds one row for each stream, in the way that MCP tools return data. */
export function rows(...streams) {
  return asText(streams.map((stream) => ({ stream })));
}

/**
 * One built gateway for a test file, with the tenants `acme` (holding `alpha`) and `other`. Each test puts an
 * official server behind it with `deploy`, and an official client in front of it with `connect`.
 * Without `serving` there is only the folder, for commands that call the upstream themselves.
 */
export function useSdk(policy, { serving = true } = {}) {
  const bindings = [
    { subject: 'acme', streams: ['alpha'] },
    { subject: 'other', streams: [FOREIGN] },
  ];
  const rig = serving ? useGateway({ policy, bindings }) : useRig({ policy });
  return Object.assign(rig, {
    /** `define(server, sdk)` registers what the server offers. */
    deploy(kind, define, options = {}) {
      const deployment = (SERVERS[kind] ?? kind)((sdk) => {
        const server = new sdk.McpServer({ name: 'upstream', version: '1.0.0' }, options);
        define(server, sdk);
        return server;
      });
      rig.upstream.received.length = 0;
      rig.upstream.answer = ({ body }, response) =>
        deployment.handle(response.req, response, body ? JSON.parse(body) : undefined);
      return deployment;
    },

    connect: async (kind, { as = 'acme', ...options } = {}) =>
      connectClient(kind, rig.gateway.url, await rig.token(as, SCOPE), options),

    /** The JSON-RPC messages of one method that have reached the upstream. */
    forwarded: (method) =>
      rig.upstream.received.map(({ body }) => JSON.parse(body || '{}')).filter((message) => message.method === method),

    /** Requires that a client's call fails with the one denial, and gives the cause that the gateway logged. */
    async causeOf(call) {
      const error = await call.then(
        (result) => expect.unreachable(`the call was answered with ${JSON.stringify(result)}`),
        (thrown) => thrown,
      );
      expect(error.code, error.message).toBe(-31403);
      expect(error.data).toEqual({ error: { class: 'access-denied', ref: expect.any(String) } });
      return (await rig.gateway.logged(error.data.error.ref)).cause;
    },
  });
}

/** Requires that the other tenant's stream is in no byte that a client has read. */
export function expectNoLeak({ wire }) {
  expect(wire.map(({ text }) => text).join('')).not.toContain(FOREIGN);
}
