export function rpc(method, params = {}, id = 1) {
  return JSON.stringify({ jsonrpc: '2.0', id, method, params });
}

/** A tool's result with a value as embedded JSON text. */
export function asText(value) {
  return { content: [{ type: 'text', text: JSON.stringify(value) }] };
}

export function startEvents(response, headers = {}) {
  response.writeHead(200, { 'content-type': 'text/event-stream', ...headers }).flushHeaders();
  return response;
}

export function event(message, id) {
  return `${id === undefined ? '' : `id: ${id}\n`}data: ${JSON.stringify(message)}\n\n`;
}

/** The ref of the gateway's own error in a text, if it holds one of that class. */
export function refOf(text, kind = 'access-denied') {
  return new RegExp(`\\{"error":\\{"class":"${kind}","ref":"([\\w-]+)"\\}\\}`).exec(text)?.[1];
}
