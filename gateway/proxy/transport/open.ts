import { InputError } from '../../config/input-error.ts';
import type { Report, ServerSettings } from '../../config/settings.ts';
import type { OpenTransport } from '../parts.ts';
import { HttpTransport } from './http.ts';

/** The way to a server's upstream. It makes no connection yet. */
export function openTransport({ upstream, limits }: ServerSettings, _report?: Report): OpenTransport {
  if (!('url' in upstream)) throw new InputError('This upstream is not supported.');
  return new HttpTransport(upstream, limits);
}
