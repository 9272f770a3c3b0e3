import { once } from 'node:events';
import { connect } from 'node:net';
import { createInterface } from 'node:readline';
import { createClient, requestTo } from './client.ts';
import { refOf } from './messages.ts';
import { until } from './waiting.ts';

/** Waits until a process that runs `serve` listens. `log` holds its access lines, `events` its stderr lines. */
export async function watchGateway(child) {
  const exited = once(child, 'close').then(([status]) => status);
  const log = [];
  const events = [];
  createInterface(child.stdout).on('line', (line) => log.push(JSON.parse(line)));
  const { url, admin } = await new Promise((resolve, reject) => {
    createInterface(child.stderr).on('line', (line) => {
      events.push(line);
      if (line.includes('"msg":"listening"')) resolve(JSON.parse(line));
    });
    exited.then((status) => reject(new Error(`serve exited ${status}: ${events.join('\n')}`)));
  });

  // A connection that was kept alive would count among the gateway's open files.
  const adminPort = createClient((...asked) => requestTo(admin, ...asked));
  const gateway = {
    url,
    admin,
    child,
    log,
    events,
    exited,
    ...createClient((...asked) => requestTo(url, ...asked)),
    /** A socket for requests that no client library would write. */
    raw() {
      const { hostname, port } = new URL(url);
      const socket = connect(Number(port), hostname).on('error', () => {});
      const raw = { socket, text: '', closed: new Promise((resolve) => socket.on('close', resolve)) };
      socket.on('data', (chunk) => {
        raw.text += chunk.toString('latin1');
      });
      return raw;
    },
    said: (message) => events.map((line) => JSON.parse(line)).filter(({ msg }) => msg === message),
    /** The access log line that carries a ref. */
    logged: (ref) => until(() => log.find((line) => line.ref === ref), 5),
    /** The cause that was logged for a denial or an upstream's failure. */
    async cause({ text }) {
      const ref = refOf(text) ?? refOf(text, 'upstream-error');
      if (!ref) throw new Error(`The answer has no ref: ${text.slice(0, 500)}`);
      return (await gateway.logged(ref)).cause;
    },
    async ready() {
      const { status, text } = await adminPort.get('/readyz');
      return [status, text];
    },
    /** Each series as it is written, such as `name{label="value"}`, with its value. */
    async metrics() {
      const { status, text } = await adminPort.get('/metrics');
      if (status !== 200) throw new Error(text);
      const samples = text.split('\n').filter((line) => line && !line.startsWith('#'));
      return new Map(samples.map((line) => [line.replace(/ \S+$/, ''), Number(line.split(' ').at(-1))]));
    },
    metric: async (series) => (await gateway.metrics()).get(series),
    /** Waits until no request is open and no byte is held. */
    settled: () =>
      until(async () => {
        const now = await gateway.metrics();
        return now.get('rowfence_open_requests') === 0 && now.get('rowfence_buffered_bytes') === 0;
      }),
    stop(signal = 'SIGTERM') {
      child.kill(signal);
      return exited;
    },
  };
  return gateway;
}
