/** The least that a proxy on `node:http` and undici can do: it holds each answer, and checks nothing. */
import { createServer } from 'node:http';
import { Pool } from 'undici';

const [port, upstream] = process.argv.slice(2);
const pool = new Pool(upstream);

createServer((request, response) => {
  const [sent, received] = [[], []];
  const handler = {
    onRequestStart() {},
    onResponseStart: (_controller, _status, headers) =>
      void response.setHeader('content-type', headers['content-type']),
    onResponseData: (_controller, chunk) => void received.push(chunk),
    onResponseEnd() {
      response
        .setHeader(
          'content-length',
          received.reduce((sum, chunk) => sum + chunk.length, 0),
        )
        .cork();
      for (const chunk of received) response.write(chunk);
      response.end();
    },
    onResponseError: () => response.writeHead(502).end(),
  };
  request.on('data', (chunk) => sent.push(chunk));
  request.on('end', () => {
    const headers = { 'x-answer': request.headers['x-answer'] };
    pool.dispatch({ method: request.method, path: request.url, headers, body: Buffer.concat(sent) }, handler);
  });
}).listen(Number(port), '127.0.0.1');
