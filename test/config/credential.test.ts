import { expect, test } from 'vitest';
import { loadSettings } from '../../gateway/config/settings-file.ts';
import { MINIMAL_SETTINGS } from './examples.ts';
import { scratch } from './scratch.ts';

const { site, file, refusal } = scratch();
const exchange = {
  token_url: 'https://login.example.com/token',
  client_id: 'a',
  client_secret: 'hunter2',
  audience: 'b',
};
const load = (credential) =>
  loadSettings(file({ ...MINIMAL_SETTINGS, upstream: { ...MINIMAL_SETTINGS.upstream, credential } })).servers[0]
    .upstream.credential;

test.each([
  ['secrets/{name}', 'secrets', '{name}'],
  ['../secrets/key-{name}/token', '../secrets', 'key-{name}/token'],
  ['{name}.key', '.', '{name}.key'],
])('%s lies in the folder %s', (written, folder, rest) => {
  expect(load({ file: written, header: 'X-Key' })).toEqual({
    header: 'x-key',
    template: 'Bearer {secret}',
    isPerStream: true,
    source: { folder: site.path(folder), file: rest },
  });
});

test.each([
  [{}, 'is required'],
  [{ file: 's/{name}', exchange }, 'keep one of'],
  [{ file: 'secrets/key' }, 'must hold {name}'],
  [{ file: './{name}' }, 'any file beside this one'],
  [{ file: 's/{name}/../key' }, 'segment after {name}'],
  [{ file: 's/{name}/' }, 'must name a file'],
  [{ file: 's/{name}', template: 'Bearer hunter2' }, 'must hold {secret}'],
  [{ file: 's/{name}', template: '{secret}\n' }, 'on one line'],
  [{ file: 's/{name}', header: 'Host' }, 'must control this header'],
  [{ file: 's/{name}', header: 'mcp-session-id' }, 'must control this header'],
  [{ exchange: { ...exchange, token_url: 'http://login.example.com/token' } }, 'use https'],
  [{ exchange: { ...exchange, token_url: 'https://a:hunter2@login.example.com/' } }, 'no user name or password'],
  [{ exchange: { ...exchange, audience: undefined } }, 'audience'],
])('%j is refused', (credential, problem) => {
  const message = refusal(() => load(credential));
  expect(message).toContain(problem);
  expect(message).not.toContain('hunter2');
});
