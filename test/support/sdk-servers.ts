import { randomUUID } from 'node:crypto';
import { NodeStreamableHTTPServerTransport, toNodeHandler } from '@modelcontextprotocol/node';
import { completable } from '@modelcontextprotocol/sdk/server/completable.js';
import { McpServer, ResourceTemplate } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { ClientRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import * as v2 from '@modelcontextprotocol/server';
import { createEventStore } from '../../fixtures/conformance/event-store.ts';

/** The two lines of the official SDK behind one face, so that a test defines its tools once. */
const SDK_1 = {
  McpServer,
  ResourceTemplate,
  completable,
  Transport: StreamableHTTPServerTransport,
  handle(server, method, handler) {
    const schema = ClientRequestSchema.options.find(({ shape }) => shape.method.value === method);
    server.server.setRequestHandler(schema, handler);
  },
  call: (extra) => ({
    slice: JSON.parse(extra.requestInfo.headers['x-stream-slice']),
    signal: extra.signal,
    progressToken: extra._meta?.progressToken,
    notify: extra.sendNotification,
    closeStream: extra.closeSSEStream,
  }),
};

const SDK_2 = {
  ...v2,
  Transport: NodeStreamableHTTPServerTransport,
  handle: (server, method, handler) => server.server.setRequestHandler(method, handler),
  call: ({ mcpReq, http }) => ({
    slice: JSON.parse(http.req.headers.get('x-stream-slice')),
    signal: mcpReq.signal,
    progressToken: mcpReq._meta?.progressToken,
    notify: mcpReq.notify,
    closeStream: http.closeSSE,
  }),
};

/**
 * Each way to deploy an official server. Given `build(sdk)`, which makes an `McpServer`, it gives `handle` for each
 * request and, where the deployment has a way to speak outside a call, `announce` for a resource's update.
 */
export const SERVERS = {
  '1.x with sessions and event streams': (build) => withSessions(SDK_1, build, { resumable: true }),
  '1.x with sessions and JSON': (build) => withSessions(SDK_1, build, { enableJsonResponse: true }),
  '1.x stateless with event streams': (build) => stateless(build, {}),
  '1.x stateless with JSON': (build) => stateless(build, { enableJsonResponse: true }),
  '2.x with sessions and event streams': (build) => withSessions(SDK_2, build, { resumable: true }),
  '2.x of both eras with event streams': (build) => perRequest(build, { responseMode: 'sse' }),
  '2.x of both eras with JSON': (build) => perRequest(build, { responseMode: 'auto' }),
};

/** A server that refuses every revision before 2026-07-28. */
export const modernOnly = (build) => perRequest(build, { legacy: 'reject' });

function withSessions(sdk, build, { resumable, ...options }) {
  const sessions = new Map();
  async function open() {
    const server = build(sdk);
    const transport = new sdk.Transport({
      ...options,
      ...(resumable && { eventStore: createEventStore(), retryInterval: 20 }),
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => sessions.set(id, { server, transport }),
      onsessionclosed: (id) => sessions.delete(id),
    });
    await server.connect(transport);
    return { transport };
  }
  return {
    sessions,
    async handle(request, response, body) {
      const id = request.headers['mcp-session-id'];
      const session = id ? sessions.get(id) : await open();
      if (session) return session.transport.handleRequest(request, response, body);
      response.writeHead(404, { 'content-type': 'application/json' });
      response.end(JSON.stringify({ jsonrpc: '2.0', id: null, error: { code: -32001, message: 'Session not found' } }));
    },
    announce: (uri) =>
      Promise.all([...sessions.values()].map(({ server }) => server.server.sendResourceUpdated({ uri }))),
  };
}

function stateless(build, options) {
  return {
    async handle(request, response, body) {
      if (request.method !== 'POST') return response.writeHead(405, { allow: 'POST' }).end();
      const server = build(SDK_1);
      const transport = new StreamableHTTPServerTransport({ ...options, sessionIdGenerator: undefined });
      response.on('close', () => server.close());
      await server.connect(transport);
      await transport.handleRequest(request, response, body);
    },
  };
}

function perRequest(build, options) {
  const handler = v2.createMcpHandler(() => build(SDK_2), options);
  return { handle: toNodeHandler(handler), announce: handler.notify.resourceUpdated, bus: handler.bus };
}
