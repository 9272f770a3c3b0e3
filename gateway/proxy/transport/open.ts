import type { Report, ServerSettings } from '../../config/settings.ts';
import type { OpenTransport } from '../parts.ts';
import { resources } from '../resources.ts';
import { CommandTransport } from './command/transport.ts';
import { HttpTransport } from './http.ts';
import { openWhenAble } from './unready.ts';

/** The way to a server's upstream. It makes no connection, and starts no process, yet. */
export function openTransport(
  { upstream, limits, path }: ServerSettings,
  report?: Report,
  { budget, turns } = resources(Infinity, Infinity),
): OpenTransport {
  if ('command' in upstream) {
    const named: Report | undefined = report && ((message, fields) => report(message, { server: path, ...fields }));
    return new CommandTransport(upstream, { limits, budget, turns, report: named });
  }
  const open = () => new HttpTransport(upstream, limits);
  return path === undefined ? open() : openWhenAble(open);
}
