import { expect, test } from 'vitest';
import { loadRulebook } from '../../gateway/config/policy-file.ts';
import { loadServer } from '../../gateway/config/settings-file.ts';
import { scratch } from './scratch.ts';

const { site, refusal } = scratch();
const credential = { file: 'secrets/{name}' };

function load(upstream, policy = {}) {
  site.writeSettings({ upstream });
  site.writePolicy(policy);
  return loadRulebook(loadServer({ config: site.path('rowfence.yaml') }));
}

test.each([
  [{ command: ['run', '--key={secret}'], env: { A: '{secret}' }, credential }, '"ps" would show {secret}'],
  [{ command: ['run'], env: { A: '{secret}' } }, 'needs "upstream.credential"'],
  [{ command: ['run'], credential }, 'would never get it'],
  [{ command: ['/opt/{name}/run'] }, 'must name the program'],
  [{ command: [''] }, 'must name the program'],
  [{ command: ['./run'], cwd: '/data/{name}' }, 'write its whole path'],
  [{ command: ['run', '/data/{names}'] }, 'must be a whole argument'],
  [{ command: ['run'], env: { A: '{+names}' } }, 'must be a whole argument'],
  [{ command: ['run'], env: { ROWFENCE_SLICE: '["*"]' } }, 'the gateway sets this variable'],
  [{ command: ['run'], env: { 'A=B': '' } }, 'is not the name of a variable'],
  [{ command: ['run', '/data/{name}/../all'] }, 'a folder that tenants share'],
  [{ command: ['run'], cwd: 'data/{+name}/..' }, 'a folder that tenants share'],
  [{ command: ['run', 'a\0'] }, 'NUL'],
  [{ command: 'run it' }, 'upstream.command'],
  [{ command: ['run', { name: null }] }, 'upstream.command'],
])('%j is refused', (upstream, message) => {
  expect(refusal(() => load(upstream))).toContain(message);
});

test('a policy that needs HTTP is refused in front of a command', () => {
  const classes = ['cost'];
  const owner = { get: '/rows/{id}', at: '/org' };
  const passthrough = [{ route: 'GET /health', access: 'public' }];
  expect(refusal(() => load({ command: ['run'] }, { passthrough }))).toContain('Take out "passthrough"');
  expect(refusal(() => load({ command: ['run'] }, { tools: { show: { classes, owner } } }))).toContain('ask a "tool"');
});

test('an isolated policy loads only where the stream picks the data, and no client can pick other data', () => {
  const isolated = { isolated: true };
  const [url, command] = ['http://127.0.0.1:1', ['run', '/data/{name}']];
  const exchange = { token_url: `${url}/token`, client_id: 'a', client_secret: 'b', audience: 'c' };
  for (const upstream of [{ command }, { command: ['run'], cwd: '{name}' }, { url, credential }]) {
    expect(load(upstream, isolated).policy.isolated).toBe(true);
  }
  expect(refusal(() => load({ url, credential: { exchange } }, isolated))).toContain('"upstream.credential.file"');
  const mcp = { roots: 'allow' };
  expect(refusal(() => load({ command }, { ...isolated, mcp }))).toContain('Take out "mcp.roots"');
  expect(load({ command }, { mcp }).policy.roots).toBe(true);
});
