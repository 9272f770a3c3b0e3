import { spawn } from 'node:child_process';
import { watchGateway } from '../../support/gateway.ts';
import { BINARY } from '../../support/site.ts';

export const SECRETS = {
  SIGNUP_KEY: 'signup-0123456789-0123456789-0123456789',
  PARTNER_KEY: 'partner+0123456789/0123456789/01234567=',
};

export const PROVISION = {
  listen: '127.0.0.1:0',
  keys: {
    signup: { secret: '${SIGNUP_KEY}', within: ['customers/'] },
    partner: { secret: '${PARTNER_KEY}', within: ['partners/', 'catalog'] },
  },
};

/** Starts `rowfence provision`, which ends with the site. Its methods take a subject, and send the key `signup`. */
export async function provision(site, env = {}) {
  const options = { cwd: site.dir, env: { ...process.env, ...SECRETS, ...env } };
  const api = await watchGateway(spawn(process.execPath, [BINARY, 'provision'], options));
  site.gateways.push(api);
  const ask = (method, subject, { query = '', ...rest } = {}) =>
    api.send(method, `/v1/bindings/${encodeURIComponent(subject)}${query}`, { token: SECRETS.SIGNUP_KEY, ...rest });
  return {
    ...api,
    ask,
    show: (subject, rest) => ask('GET', subject, rest),
    put: (subject, body, rest) => ask('PUT', subject, { body, ...rest }),
    patch: (subject, body, rest) => ask('PATCH', subject, { body, ...rest }),
    revoke: (subject, rest) => ask('DELETE', subject, rest),
    list: (query = '', token = SECRETS.SIGNUP_KEY) => api.get(`/v1/bindings${query}`, { token }),
  };
}
