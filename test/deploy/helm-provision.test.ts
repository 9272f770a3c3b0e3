import { execFileSync } from 'node:child_process';
import { mkdtempSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { createClient, requestTo } from '../support/client.ts';
import { NO_POSTGRES, Postgres, sql } from '../support/postgres.ts';
import { BINARY, ROOT, Site } from '../support/site.ts';
import { read, scratchFolder } from './checkout.ts';
import { lacks, run, startGateway } from './programs.ts';

const POLICY = read('policies/fleet.yaml');
const PUBLIC_KEY = read('fixtures/formats/keys-v1/keys/signing-_USVqhYY.pub.jwk');
const MANUAL = parse(/^# my-values\.yaml\n(.*?)^```/ms.exec(read('docs/bindings.md'))[1]).provision;
const scratch = scratchFolder();

function helm(command, values, example = 'example-values.yaml') {
  const file = join(mkdtempSync(join(scratch, 'values-')), 'values.json');
  writeFileSync(
    file,
    JSON.stringify({ policy: POLICY, trustedKeys: { first: PUBLIC_KEY }, provision: MANUAL, ...values }),
  );
  return run(['helm', ...command, 'deploy/helm/rowfence', '-f', `deploy/helm/${example}`, '-f', file], { cwd: ROOT });
}

async function render(values = {}, example = undefined) {
  const output = await helm(['template', 'tools'], values, example);
  const objects = parseAllDocuments(output).map((document) => document.toJS());
  const find = (kind, name = 'tools-provision') =>
    objects.find((one) => one.kind === kind && one.metadata.name === name);
  return { objects, find };
}

describe.skipIf(lacks('helm'))("the chart's provisioning", () => {
  test("passes lint, is off without a key, and changes nothing of the gateway's", async () => {
    expect(await helm(['lint', '--strict'], {})).toContain('0 chart(s) failed');
    const [on, off] = await Promise.all([render(), render({ provision: {} })]);
    expect(on.objects.filter(({ metadata }) => metadata.name !== 'tools-provision')).toEqual(off.objects);
    expect(JSON.stringify(off.objects)).not.toMatch(/provision|signing-key/);
  });

  test('only its own Service and NetworkPolicy select its pods, and by default nobody is admitted', async () => {
    const { find } = await render();
    const selects = (selector, name) =>
      Object.entries(selector).every(
        ([key, value]) => find('Deployment', name).spec.template.metadata.labels[key] === value,
      );
    const names = ['tools', 'tools-provision'];
    for (const name of names) {
      const [service, policy, deployment] = ['Service', 'NetworkPolicy', 'Deployment'].map(
        (kind) => find(kind, name).spec,
      );
      for (const selector of [service.selector, policy.podSelector.matchLabels, deployment.selector.matchLabels]) {
        expect(names.filter((pods) => selects(selector, pods))).toEqual([name]);
      }
    }
    const [{ containerPort }] = find('Deployment').spec.template.spec.containers[0].ports;
    expect(find('NetworkPolicy').spec.ingress).toEqual([{ ports: [{ port: containerPort }], from: MANUAL.clients }]);
    expect(parse(find('ConfigMap').data['rowfence.yaml']).provision.listen).toBe(`0.0.0.0:${containerPort}`);
    const closed = await render({ provision: { ...MANUAL, clients: undefined } });
    expect(closed.find('NetworkPolicy').spec).toMatchObject({ policyTypes: ['Ingress'], ingress: null });
  });

  test.each([
    ['provision.secretName: name a Secret of its own', { provision: { ...MANUAL, secretName: 'tools-rowfence' } }],
    ['settings.provision would reach', { settings: { provision: { keys: {} } } }],
    ['within', { provision: { ...MANUAL, keys: { signup: { within: [] } } } }],
    ['secret', { provision: { ...MANUAL, keys: { signup: { within: ['a/'], secret: 'in the clear' } } } }],
    ['provision.podSpec.hostNetwork is set', { provision: { ...MANUAL, podSpec: { hostNetwork: true } } }],
  ])('refuses: %s', async (message, values) => {
    await expect(render(values)).rejects.toMatchObject({ stderr: expect.stringContaining(message) });
  });

  test.skipIf(NO_POSTGRES)(
    "renders a pod that grants over TLS, as the operator's role and with no other secret",
    async () => {
      const postgres = await Postgres.create();
      const issuers = [{ issuer: 'https://login.example.com/', subject_claim: 'sub' }];
      const owner = await Site.create({ settings: { issuers, store: { url: postgres.url() } } });
      onTestFinished(() => Promise.all([postgres.close(), owner.close()]));
      await sql(
        postgres.url(),
        `CREATE ROLE operator LOGIN; GRANT USAGE ON SCHEMA rowfence TO operator;
       GRANT SELECT ON rowfence.schema_version, rowfence.bindings TO operator; GRANT INSERT ON rowfence.bindings TO operator`,
      );
      const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', 'tls.key'];
      const name = ['-subj', '/CN=provision', '-addext', 'subjectAltName=IP:127.0.0.1'];
      execFileSync('openssl', ['req', '-x509', ...key, ...name, '-out', 'tls.crt'], { cwd: owner.dir, stdio: 'pipe' });
      const owned = (...path) => readFileSync(owner.path(...path), 'utf8');
      const publicKey = readdirSync(owner.path('.rowfence/keys')).find((file) => file.endsWith('.pub.jwk'));
      const token = 'signup-0123456789-0123456789-0123456789';
      const secrets = {
        'tools-provision': {
          'signing-key': owned('.rowfence/keys/signing.private.jwk'),
          'database-url': postgres.url('postgres', 'operator'),
          'key-signup': token,
        },
        'tools-tls': { 'tls.crt': owned('tls.crt'), 'tls.key': owned('tls.key') },
      };

      const upstream = {
        headers: { 'x-key': '${ONLY_THE_GATEWAY_HAS_THIS}' },
        credential: { file: '/secrets/{name}' },
      };
      const { find } = await render(
        {
          policy: undefined,
          servers: { live: { policy: `${POLICY}isolated: true\n`, upstream }, staging: { policy: POLICY } },
          trustedKeys: { first: owned('.rowfence/keys', publicKey) },
          provision: { ...MANUAL, tlsSecretName: 'tools-tls' },
        },
        'two-servers-values.yaml',
      );
      const { containers, volumes } = find('Deployment').spec.template.spec;
      const [container] = containers;
      const filesOf = ({ configMap, secret, projected }) => {
        if (projected) return projected.sources.flatMap(filesOf);
        if (configMap) return Object.entries(find('ConfigMap', configMap.name).data);
        const data = secrets[secret.secretName ?? secret.name];
        return secret.items?.map((item) => [item.path, data[item.key]]) ?? Object.entries(data);
      };
      for (const { name: volume, mountPath } of container.volumeMounts) {
        for (const [file, text] of filesOf(volumes.find((one) => one.name === volume))) {
          const local = text.replace('0.0.0.0:8585', '127.0.0.1:0').replace('/var/lib/', owner.path('pod/var/lib/'));
          owner.write(join('pod', mountPath, file), local);
        }
      }
      const env = Object.fromEntries(
        container.env.map(({ name: variable, valueFrom: { secretKeyRef: from } }) => [
          variable,
          secrets[from.name][from.key],
        ]),
      );
      const args = container.args.map((word) => (word.startsWith('/') ? owner.path('pod', word) : word));
      const pod = await startGateway([process.execPath, BINARY, ...args], { cwd: owner.path('pod'), env });

      const api = createClient((method, path, more) =>
        requestTo(pod.url, method, path, { ca: owned('tls.crt'), ...more }),
      );
      for (const { httpGet } of [container.startupProbe, container.livenessProbe, container.readinessProbe]) {
        expect([httpGet.scheme, (await api.get(httpGet.path)).status]).toEqual(['HTTPS', 200]);
      }
      const created = await api.send('PUT', '/v1/bindings/acme', { token, body: { streams: ['customers/acme'] } });
      expect([created.status, created.json().warnings]).toEqual([201, []]);
      expect(JSON.parse(await owner.ok('identity', 'list', '--json'))).toMatchObject([
        { subject: 'acme', actor: 'signup' },
      ]);
      expect(await pod.stop()).toBe(0);
    },
  );
});
