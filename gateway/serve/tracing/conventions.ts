// What a span says, by OpenTelemetry's conventions for HTTP and MCP. Every value is the policy's, the gateway's, one of a
// closed list, or a number: never text that a caller or an upstream chose. So `url.path` and `url.full` are left out.
import type { IncomingMessage } from 'node:http';
import type { Attributes } from '@opentelemetry/api';
import type { Checked } from '../../core/answer/checked.ts';
import { Denial, Rejection, UpstreamFailure } from '../../core/denial.ts';
import { Json } from '../../core/json.ts';
import { type ClientMessage, PROTOCOL_VERSION } from '../../core/mcp/message.ts';
import { readerOf } from '../../core/mcp/methods.ts';
import type { Permit } from '../../core/permit.ts';
import { METHODS, type Route } from '../../core/policy/route.ts';
import type { Rulebook } from '../../core/policy/rulebook.ts';
import type { Outcome } from '../../proxy/front-end.ts';
import type { Sending } from '../../proxy/parts.ts';
import { CutOff } from '../../proxy/transport/upstream-call.ts';
import type { Served } from '../server.ts';

const KNOWN_METHODS: ReadonlySet<string | undefined> = new Set([...METHODS, 'OPTIONS', 'CONNECT', 'TRACE', 'QUERY']);
const REVISION = /^20\d\d-\d\d-\d\d$/;
const SHORT_INTEGER = /^-?\d{1,9}$/;
const TOOL_ERROR = 'tool_error';
/** No more of an answer is read for its error's code. */
const MAX_ERROR_BYTES = 4096;

/** A request, and the server that it went to. */
export interface Arrival {
  readonly server: Served;
  readonly request: IncomingMessage;
  /** Its target as that server sees it. */
  readonly url: unknown;
}

/** All that is known of a request once it is over. */
export interface Ended {
  readonly arrival: Arrival;
  readonly rulebook: Rulebook;
  readonly isMcp: boolean;
  readonly message: ClientMessage | undefined;
  /** What {@link rpcErrorIn} found in the answer that left. */
  readonly rpcError: string | undefined;
  readonly outcome: Outcome;
  readonly status: number | undefined;
}

/** One request to the upstream. */
export interface Sent {
  readonly permit: Permit;
  readonly sending: Sending;
  /** What was thrown while its answer was read. */
  readonly failure: unknown;
}

interface Described {
  readonly name: string;
  readonly attributes: Attributes;
}

/** The server span. A denial's cause is left to `rowfence why`: more people read traces than the ledger. */
export function describeCall(ended: Ended): Described {
  const { arrival, outcome, status, rpcError } = ended;
  const { request, server } = arrival;
  const { recorded, refusal, ruleName } = outcome;
  const template = templateOf(ended);
  const route = template && (server.settings.path ?? '') + template;
  const method = methodOf(request.method);
  const attributes: Attributes = {
    'http.request.method': method,
    'http.route': route,
    'http.response.status_code': status,
    'url.scheme': server.settings.tls ? 'https' : 'http',
    'network.protocol.version': request.httpVersion,
    'rowfence.server': server.settings.path,
    'rowfence.tenant': outcome.tenant,
    'rowfence.tool': ruleName,
    'rowfence.ref': recorded?.ref,
    'rowfence.shadow': recorded?.shadow || undefined,
  };
  const operation = operationOf(ended, attributes);
  const wasRefused = refusal instanceof Rejection || (recorded !== undefined && !recorded.shadow);
  // HTTP counts a 4xx as the caller's error, and MCP any failed operation as the server's.
  const failed = status !== undefined && status >= (operation ? 400 : 500);
  const brokeOff = wasRefused && (status ?? 0) < 400;
  attributes['error.type'] = rpcError ?? (failed ? `${status}` : brokeOff ? classOf(refusal) : undefined);
  if (operation) attributes['network.transport'] = 'tcp';
  if (rpcError !== TOOL_ERROR) attributes['rpc.response.status_code'] = rpcError;
  return { name: operation ?? httpName(method, route), attributes };
}

/** The client span of a look-up, or of the call itself. */
export function describeSending(ended: Ended, { permit, sending, failure }: Sent): Described {
  const { upstream } = ended.arrival.server.settings;
  const { request, isLookup } = permit;
  const { status } = sending;
  const method = methodOf(request.method);
  const template = isLookup ? undefined : templateOf(ended);
  // An answer that was refused is in the gateway's words by now, so its error is not the upstream's.
  const rpcError = isLookup || ended.outcome.refusal ? undefined : ended.rpcError;
  const attributes: Attributes = {
    'rowfence.lookup': isLookup,
    'error.type': failureOf(failure) ?? rpcError ?? (status !== undefined && status >= 400 ? `${status}` : undefined),
    'rpc.response.status_code': rpcError === TOOL_ERROR ? undefined : rpcError,
    'network.transport': 'url' in upstream ? 'tcp' : 'pipe',
  };
  if ('url' in upstream) {
    const { hostname, port, protocol } = new URL(upstream.url);
    attributes['server.address'] = hostname.replace(/^\[|\]$/g, '');
    attributes['server.port'] = Number(port) || (protocol === 'https:' ? 443 : 80);
    attributes['http.request.method'] = method;
    attributes['http.response.status_code'] = status;
    attributes['url.template'] = template;
  }
  const operation = isLookup ? lookupOf(permit, attributes) : operationOf(ended, attributes);
  return { name: operation ?? httpName(method, template), attributes };
}

/** The code of a JSON-RPC error, or `tool_error`. Nothing else of an answer is read. */
export function rpcErrorIn(body: Checked): string | undefined {
  const isSmall = ({ start, end }: { start: number; end: number }) => end - start <= MAX_ERROR_BYTES;
  if (body.outline) {
    const [error, flag] = [body.locate('error'), body.locate('result', 'isError')];
    if (error) return isSmall(error) ? codeOf(body.read(error)) : '_OTHER';
    return flag && isSmall(flag) && body.read(flag).raw === 'true' ? TOOL_ERROR : undefined;
  }
  // The gateway's own answers have no outline, and nor do those in which it has changed an id.
  const message = body.length <= MAX_ERROR_BYTES && Json.parse(Buffer.concat(body.chunks).toString(), 64);
  if (!(message instanceof Json) || !message.get('jsonrpc')) return undefined;
  const error = message.get('error');
  return error ? codeOf(error) : message.get('result', 'isError')?.raw === 'true' ? TOOL_ERROR : undefined;
}

function codeOf(error: Json): string {
  return fitting(error.get('code')?.raw, SHORT_INTEGER) ?? '_OTHER';
}

/** Adds MCP's attributes and gives its name for the span, if the message has a method that the gateway knows. */
function operationOf({ message, rulebook, outcome, arrival }: Ended, attributes: Attributes): string | undefined {
  if (!message?.method || !readerOf(message.method)) return undefined;
  const { method, json, id } = message;
  const revision =
    arrival.request.headers['mcp-protocol-version'] ?? json.get('params', '_meta', PROTOCOL_VERSION)?.string;
  attributes['mcp.protocol.version'] = fitting(revision, REVISION);
  attributes['jsonrpc.request.id'] = fitting(id?.scalar, SHORT_INTEGER);
  const kind = method === 'tools/call' ? 'tool' : method === 'prompts/get' ? 'prompt' : undefined;
  return named(method, kind && rulebook.rule(kind, outcome.ruleName ?? '')?.name, attributes);
}

/** The tool that a look-up calls is the policy's choice. Its path or arguments hold the caller's values. */
function lookupOf({ request: { body } }: Permit, attributes: Attributes): string | undefined {
  if (body === undefined) return undefined;
  return named('tools/call', Json.ofChecked(body.toString()).get('params', 'name')?.string, attributes);
}

function named(method: string, target: string | undefined, attributes: Attributes): string {
  attributes['mcp.method.name'] = method;
  if (method === 'tools/call') attributes['gen_ai.operation.name'] = 'execute_tool';
  if (target === undefined) return method;
  attributes[method === 'tools/call' ? 'gen_ai.tool.name' : 'gen_ai.prompt.name'] = target;
  return `${method} ${target}`;
}

const routesByTool = new WeakMap<Rulebook, Map<string, Route[]>>();

/** The route's path as the policy spells it. */
function templateOf({ rulebook, isMcp, outcome: { ruleName }, arrival: { request, url } }: Ended): string | undefined {
  if (isMcp) return rulebook.policy.mcpPath;
  if (ruleName === undefined) return undefined;
  let byTool = routesByTool.get(rulebook);
  if (!byTool) {
    byTool = new Map();
    for (const { rule, route } of rulebook.policy.routes)
      byTool.set(rule.name, [...(byTool.get(rule.name) ?? []), route]);
    routesByTool.set(rulebook, byTool);
  }
  const routes = byTool.get(ruleName);
  // A passthrough route and the gateway's own have their text for a name.
  if (!routes) return ruleName.split(' ').at(-1);
  const [path = ''] = String(url).split('?', 1);
  const matching = routes.filter((route) => route.match(path));
  return (matching.find(({ method }) => method === request.method) ?? matching[0])?.path;
}

function methodOf(method: string | undefined): string {
  return method && KNOWN_METHODS.has(method) ? method : '_OTHER';
}

function httpName(method: string, template: string | undefined): string {
  const verb = method === '_OTHER' ? 'HTTP' : method;
  return template ? `${verb} ${template}` : verb;
}

/** Whose fault it was, and nothing of a denial's cause. */
function classOf(refusal: unknown): string {
  if (refusal instanceof Rejection) return refusal.class;
  return refusal instanceof Denial && refusal.cause === 'upstream-error' ? 'upstream-error' : 'access-denied';
}

/** An answer that the gateway itself broke off is not the upstream's error. */
function failureOf(failure: unknown): string | undefined {
  if (failure instanceof CutOff) return 'cut-off';
  if (failure instanceof UpstreamFailure) return failure.status === 504 ? 'timeout' : 'no-answer';
  return failure instanceof Denial && failure.cause === 'response-unreadable' ? 'unreadable' : undefined;
}

function fitting(value: unknown, form: RegExp): string | undefined {
  return typeof value === 'string' && form.test(value) ? value : undefined;
}
