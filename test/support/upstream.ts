import { once } from 'node:events';
import { createServer } from 'node:http';

/** A loopback server that records what it receives and answers with whatever `answer` is set to. */
export async function startUpstream(answer = (_request, response) => sendJson(response, {})) {
  const server = createServer((request, response) => {
    const chunks = [];
    request.on('data', (chunk) => chunks.push(chunk));
    request.on('end', () => {
      const { method, url, headers, rawHeaders } = request;
      const received = { method, url, headers, rawHeaders, body: Buffer.concat(chunks).toString() };
      upstream.received.push(received);
      upstream.answer(received, response);
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const upstream = {
    url: `http://127.0.0.1:${server.address().port}`,
    server,
    received: [],
    answer,
    close() {
      server.closeAllConnections();
      return new Promise((resolve) => server.close(resolve));
    },
  };
  return upstream;
}

/** Answers with a value as JSON, or with text or bytes as they are. */
export function sendJson(response, body, status = 200, headers = {}) {
  response.writeHead(status, { 'content-type': 'application/json', ...headers });
  response.end(typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body));
}
