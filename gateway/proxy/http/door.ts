import type { ServerResponse } from 'node:http';
import { METADATA_PATH, metadataUrl } from '../../config/metadata-url.ts';
import type { Settings } from '../../config/settings.ts';
import { Denial } from '../../core/denial.ts';
import type { McpEndpoint } from '../../core/mcp/endpoint.ts';
import { Rejection } from '../../core/rejection.ts';
import { KeysUnavailable, type TokenVerifier } from '../../identity/token-verifier.ts';
import type { Principals } from '../principals.ts';
import { allowed, type Identity, type Visit } from '../visit.ts';
import { answerPreflight, Cors } from './cors.ts';
import type { HttpOutlet } from './http-outlet.ts';
import type { Request } from './listener.ts';
import { isPublic, PassthroughProxy } from './passthrough.ts';
import { servePlain } from './plain-route.ts';
import { RequestBody } from './request-body.ts';
import type { RequestTarget } from './request-target.ts';
import { readScopes } from './scope-headers.ts';
import { answerMe, answerMetadata, ME_PATH } from './well-known.ts';

/** One HTTP request, with its way back. */
export interface Arrival {
  readonly request: Request;
  readonly response: ServerResponse;
  readonly outlet: HttpOutlet;
  readonly target: RequestTarget | Rejection;
}

/** Takes an HTTP request from its token to the front end that serves it. */
export class Door {
  readonly #settings: Settings;
  readonly #tokens: TokenVerifier;
  readonly #principals: Principals;
  readonly #mcp: McpEndpoint;
  readonly #passthrough: PassthroughProxy;
  readonly #cors: Cors;
  readonly #metadataPaths: readonly string[];

  constructor(settings: Settings, tokens: TokenVerifier, principals: Principals, mcp: McpEndpoint) {
    this.#settings = settings;
    this.#tokens = tokens;
    this.#principals = principals;
    this.#mcp = mcp;
    this.#passthrough = new PassthroughProxy(settings);
    this.#cors = new Cors(settings);
    this.#metadataPaths = [METADATA_PATH, metadataUrl(settings).pathname];
  }

  async serve(visit: Visit, arrival: Arrival): Promise<void> {
    const body = new RequestBody(arrival.request, visit);
    await body.begin();
    await visit.stages.turns.next();
    try {
      await this.#way(visit, arrival, body);
    } catch (thrown) {
      if (thrown instanceof Denial) await body.discard();
      throw thrown;
    }
  }

  async #way(visit: Visit, { request, response, outlet, target }: Arrival, reader: RequestBody): Promise<void> {
    const { method = '' } = request;
    const origin = visit.header('origin');
    if (origin !== undefined) {
      Object.assign(outlet.always, this.#cors.headersFor(origin));
      if (method === 'OPTIONS') return answerPreflight(visit);
    }
    const path = target instanceof Rejection ? '' : target.path;
    if (method === 'GET' && this.#metadataPaths.includes(path)) return answerMetadata(visit, this.#settings);
    const isOwn = visit.isMcp || path === ME_PATH || path === '';
    const entries = isOwn ? [] : visit.rulebook.passthrough(method, path);

    if (!isPublic(entries)) visit.identity = await this.#identify(visit);
    if (target instanceof Rejection) throw target;
    const body = await reader.whole();

    if (entries.length > 0) return this.#passthrough.serve(visit, { request, response, body, entries });
    if (request.upgrade) throw new Denial('undeclared', { reason: 'only a passthrough route takes a WebSocket' });
    if (visit.isMcp) return this.#mcp.serve(visit, method, body);
    if (method === 'GET' && path === ME_PATH) return answerMe(visit);
    return servePlain(visit, { ...target, method, body });
  }

  async #identify(visit: Visit): Promise<Identity> {
    const credentials = visit.header('authorization') ?? '';
    if (credentials.slice(0, 7).toLowerCase() !== 'bearer ') throw new Denial('token-missing');
    const caller = allowed(await this.#tokens.verify(credentials.slice(7).trim()));
    if (caller instanceof KeysUnavailable) throw new Rejection(503, 'Tokens cannot be checked just now.');
    return this.#principals.identify(caller, readScopes(visit), visit.rulebook.policy);
  }
}
