import { once } from 'node:events';
import { request as plainRequest } from 'node:http';
import { request as tlsRequest } from 'node:https';
import { StringDecoder } from 'node:string_decoder';
import { createParser } from 'eventsource-parser';
import { closeOf } from './waiting.ts';

export const ACCEPT = { accept: 'application/json, text/event-stream' };

/**
 * Sends a request as it is written: nothing tidies its path or headers. A `body` that is not text or bytes goes as JSON.
 * Other options are Node's. Without an `agent`, the request has a connection of its own.
 */
export function requestTo(url, method, path, { token, headers = {}, body, ...options } = {}) {
  const bytes = typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body);
  const all = {
    ...(token && { authorization: `Bearer ${token}` }),
    ...(body !== undefined && { 'content-type': 'application/json' }),
    ...(body !== undefined && !headers['transfer-encoding'] && { 'content-length': Buffer.byteLength(bytes) }),
    ...headers,
  };
  const request = url.startsWith('https') ? tlsRequest : plainRequest;
  return request(url, { method, path, headers: all, agent: false, ...options })
    .on('error', () => {})
    .end(bytes);
}

/** Every way to make a call, on top of one `request(method, path, options)`. */
export function createClient(request) {
  const client = {
    request,
    /** Resolves at the answer's head, with none of its body read. */
    open: async (...asked) => (await once(await request(...asked), 'response'))[0],
    stream: async (...asked) => follow(await client.open(...asked)),
    /** Resolves with the whole answer, and rejects if it is cut off. */
    async send(method, path, options) {
      const answer = await (await client.stream(method, path, options)).ended;
      if (!answer.complete) throw new Error(`The answer to ${method} ${path} was aborted`);
      return answer;
    },
    get: (path, options) => client.send('GET', path, options),
    post: (body, { headers, ...options } = {}) =>
      client.send('POST', '/mcp', { ...options, body, headers: { ...ACCEPT, ...headers } }),
    rpc: (method, params, { id = 1, ...options } = {}) => client.post({ jsonrpc: '2.0', id, method, params }, options),
    call: (name, args, options) => client.rpc('tools/call', { name, arguments: args }, options),
  };
  return client;
}

/** Collects a response's `text` as it comes. `ended` gives it once it is over, with whether it was `complete`. */
export function follow(response) {
  const answer = { status: response.statusCode, headers: response.headers, text: '', response };
  const [chunks, decoder] = [[], new StringDecoder()];
  response.on('error', () => {});
  response.on('data', (chunk) => {
    chunks.push(chunk);
    answer.text += decoder.write(chunk);
  });
  answer.ended = closeOf(response).then(() => {
    const text = answer.text + decoder.end();
    const events = [];
    createParser({ onEvent: (event) => events.push(event) }).feed(text);
    const json = () => JSON.parse(answer.headers['content-type'] === 'text/event-stream' ? events.at(-1).data : text);
    return { ...answer, text, bytes: Buffer.concat(chunks), events, json, complete: response.complete };
  });
  return answer;
}
