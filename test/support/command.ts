import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { ACCEPT } from './client.ts';
import { useRig } from './rig.ts';
import { ROOT } from './site.ts';
import { until } from './waiting.ts';

export const SDK_SERVER = [process.execPath, join(ROOT, 'fixtures/stdio/sdk-server.js')];
export const PLAIN_SERVER = [process.execPath, join(ROOT, 'fixtures/stdio/plain-server.js')];
export const FILESYSTEM_SERVER = [process.execPath, join(ROOT, 'node_modules/.bin/mcp-server-filesystem')];

export const OPEN = { classes: ['stream-state'] };
export const SCOPE = { scope: 'stream-state' };
const REVISION = '2026-07-28';
const ENVELOPE = {
  'io.modelcontextprotocol/protocolVersion': REVISION,
  'io.modelcontextprotocol/clientCapabilities': {},
};
export const HELLO = { protocolVersion: '2025-11-25', capabilities: {}, clientInfo: { name: 'test', version: '1' } };

/** What a tool gave as JSON text, from its result or from the gateway's whole answer. */
export function said(given) {
  const result = given.json?.().result ?? given;
  if (!result.content) throw new Error(`No result: ${given.status} ${given.text}`);
  return JSON.parse(result.content[0].text);
}

/** A zombie counts as there. */
export function exists(pid) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

/** An orphan stays a zombie until the system's first process reaps it, which in a container may be never. */
export function ended(pid) {
  const isZombie = () => {
    try {
      return /\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
    } catch {
      return false;
    }
  };
  return until(() => !exists(pid) || isZombie());
}

/** A rig whose tests each start a gateway in front of a command. */
export function useCommand(options) {
  const rig = useRig(options);
  const settings = (upstream, more) => ({ ...more, upstream: { url: undefined, ...upstream } });

  /** The calls of one client. `options.id` picks a request's id. */
  function caller(gateway, common, meta) {
    const optionsOf = (options) => ({
      ...common,
      ...options,
      headers: { ...ACCEPT, ...common.headers, ...options?.headers },
    });
    let lastId = 100;
    const message = (name, args = {}, { id = ++lastId, _meta } = {}) => {
      const params = { name, arguments: args, _meta: { ...meta, ..._meta } };
      return { jsonrpc: '2.0', id, method: 'tools/call', params };
    };
    const client = {
      post: (body, options) => gateway.post(body, optionsOf(options)),
      call: (name, args, options) => client.post(message(name, args, options), options),
      /** Gives the request, which the test may destroy. */
      begin: (name, args, options) =>
        gateway.request('POST', '/mcp', { ...optionsOf(options), body: message(name, args, options) }),
      stream: (name, args, options) =>
        gateway.stream('POST', '/mcp', { ...optionsOf(options), body: message(name, args, options) }),
      listen: () => gateway.stream('GET', '/mcp', optionsOf()),
      end: () => gateway.send('DELETE', '/mcp', optionsOf()),
      whoami: async (options) => said(await client.call('whoami', {}, options)),
    };
    return client;
  }

  return Object.assign(rig, {
    configure: (upstream, more) => rig.site.writeSettings({ issuers: [rig.issuer.entry], ...settings(upstream, more) }),
    async run(upstream, more, serving) {
      const gateway = await rig.serve(settings(upstream, more), serving);
      onTestFinished(() => gateway.stop());
      const asking = (as, claims) => ({ as, claims: { ...SCOPE, ...claims } });
      const hello = (as = 'acme', claims = {}) => gateway.rpc('initialize', HELLO, asking(as, claims));
      return {
        ...gateway,
        hello,
        async session(as = 'acme', claims = {}) {
          const answer = await hello(as, claims);
          const id = answer.headers['mcp-session-id'];
          if (!id) throw new Error(`No session: ${answer.status} ${answer.text}`);
          return caller(gateway, { ...asking(as, claims), headers: { 'mcp-session-id': id } });
        },
        stateless: async (as = 'acme', claims = {}) =>
          caller(gateway, { ...asking(as, claims), headers: { 'mcp-protocol-version': REVISION } }, ENVELOPE),
        /** The ledger's row for a denial or an upstream's failure. */
        rowOf: ({ text }) => rig.site.ledgerRow(/"ref":"([^"]+)"/.exec(text)?.[1]),
      };
    },
  });
}

const PLAIN_TOOLS =
  'whoami raw hold release tell big endless chatter exit last_words close_stdout freeze deaf complain dig_in';

/** For the plain server. Only `guarded` watches a key. */
export const PLAIN_POLICY = {
  watch: [],
  tools: {
    ...Object.fromEntries(PLAIN_TOOLS.split(' ').map((name) => [name, OPEN])),
    guarded: { ...OPEN, watch: [{ key: 'stream', in: 'response' }] },
    change: { ...OPEN, needs: 'write', rows: 'upstream' },
    owned: { ...OPEN, owner: { tool: 'owner', arguments: { id: '{id}' }, at: '/org' } },
  },
};

/** Waits until a process has been sent so many messages of one name. */
export function hasHeard(client, name, count = 1) {
  return until(async () => (await client.whoami()).heard.filter((each) => each === name).length >= count);
}
