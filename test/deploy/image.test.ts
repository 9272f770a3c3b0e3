import { chownSync, cpSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { startFleet } from '../../fixtures/fleet/server.ts';
import { ROOT, Site } from '../support/site.ts';
import { read, scratchFolder, steps } from './checkout.ts';
import { inContext, replay } from './dockerfile.ts';
import { expectFence, expectTwoFences, LOOPBACK } from './fence.ts';
import { findNode, lacks, run, start, startGateway } from './programs.ts';

const DOCKERFILE = 'deploy/Dockerfile';
const nodeBin = await findNode(/^FROM node:(\d+)/m.exec(read(DOCKERFILE))[1]);
const scratch = scratchFolder();

test('no key, state or installed package is sent to the builder', () => {
  const paths = ['.rowfence/keys/seal.jwk', 'gateway/.rowfence/keys/seal.jwk', 'node_modules/a/b.js', '.git/config'];
  expect([...paths, 'rowfence.yaml', 'gateway/cli/main.ts'].filter(inContext)).toEqual(['gateway/cli/main.ts']);
});

describe.skipIf(lacks('docker-compose'))('the Compose file', () => {
  let compose;
  const settings = parse(read('deploy/compose/rowfence.yaml'));

  beforeAll(async () => {
    compose = parse(await run(['docker-compose', '--file', 'deploy/compose/compose.yaml', 'config'], { cwd: ROOT }));
  });

  test('lets only the gateway reach the fleet server', () => {
    const { services, networks } = compose;
    const [network, ...others] = Object.keys(services.fleet.networks);
    expect([networks[network].internal, others, services.fleet.ports]).toEqual([true, [], undefined]);
    const members = Object.keys(services).filter((name) => network in (services[name].networks ?? {}));
    expect(members.sort()).toEqual(['fleet', 'gateway']);
    expect(new URL(settings.upstream.url).hostname).toBe('fleet');
  });

  test('confines every container', () => {
    for (const service of Object.values(compose.services)) {
      expect(service).toMatchObject({ read_only: true, cap_drop: ['ALL'] });
    }
  });

  test('with the second file, fences two servers that cannot reach each other', async () => {
    const files = ['compose.yaml', 'two-servers.compose.yaml'].flatMap((name) => ['--file', `deploy/compose/${name}`]);
    const { services, networks } = parse(await run(['docker-compose', ...files, 'config'], { cwd: ROOT }));
    const site = new Site();
    const fleets = await Promise.all([startFleet(), startFleet()]);
    onTestFinished(() => Promise.all([site, ...fleets].map((each) => each.close())));
    expect(services.init.volumes).toEqual(services.gateway.volumes);
    for (const volume of services.gateway.volumes) {
      const [source, target] = volume.source ? [volume.source, volume.target] : volume.split(':');
      if (target.startsWith('/etc/')) cpSync(source, site.path(basename(target)));
    }
    const two = parse(readFileSync(site.path('rowfence.yaml'), 'utf8'));
    for (const { upstream } of two.servers) {
      const host = new URL(upstream.url).hostname;
      const [network, ...others] = Object.keys(services[host].networks);
      const members = Object.keys(services).filter((name) => network in (services[name].networks ?? {}));
      expect([networks[network].internal, others, members.sort()]).toEqual([true, [], [host, 'gateway'].sort()]);
      expect(services[host]).toMatchObject({ read_only: true, cap_drop: ['ALL'] });
    }
    await expectTwoFences(site, two, fleets);
  });

  describe.skipIf(!nodeBin)('with the Dockerfile replayed', () => {
    let stages;

    beforeAll(async () => {
      stages = await replay(DOCKERFILE, scratch, nodeBin);
    }, 480_000);

    /** How a process of the image runs. Under root it becomes the image's user, who can write only what it owns. */
    function optionsOf({ root, workdir, env, user }) {
      const [uid, gid] = user.split(':').map(Number);
      expect(uid).toBeGreaterThan(0);
      const folders = env.PATH.split(':').filter(Boolean);
      const PATH = [...folders.map((folder) => join(root, folder)), nodeBin, '/usr/bin', '/bin'].join(':');
      return { cwd: join(root, workdir), env: { ...env, PATH }, ...(process.getuid() === 0 && { uid, gid }) };
    }

    test('the last stage is the gateway, with no source and no development package', () => {
      const { root } = Object.values(stages).at(-1);
      const paths = ['app/dist', 'app/gateway', 'app/node_modules/typescript'];
      expect(paths.filter((path) => existsSync(join(root, path)))).toEqual(['app/dist']);
    });

    test('the services start, and the documented commands give a fenced caller', async () => {
      const { init, gateway: service, fleet: fleetService } = compose.services;
      const fleetImage = stages[fleetService.build.target];
      const fleetCommand = [...fleetImage.command, '--host', '127.0.0.1', '--port', '0'];
      const { line } = await start(fleetCommand, optionsOf(fleetImage), /http:/);
      const fleet = { url: /http:[^,]+/.exec(line)[0] };

      const image = stages[service.build.target];
      const options = optionsOf(image);
      expect(init.volumes).toEqual(service.volumes);
      for (const volume of service.volumes) {
        const [source, target] = volume.source ? [volume.source, volume.target] : volume.split(':');
        if (source in compose.volumes) {
          expect([target, image.owners[target]]).toEqual([settings.state, image.user]);
          if (options.uid) chownSync(join(image.root, target), options.uid, options.gid);
        } else cpSync(source, join(image.root, target));
      }
      const file = join(options.cwd, 'rowfence.yaml');
      const moved = { ...LOOPBACK, state: join(image.root, settings.state), upstream: fleet };
      writeFileSync(file, stringify({ ...parse(readFileSync(file, 'utf8')), ...moved }));

      await run([...image.entrypoint, ...init.command], options);
      const gateway = await startGateway([...image.entrypoint, ...image.command], options);
      const commands = steps('docs/deploy.md', 'Compose')[0].match(/(?<=exec (-T )?gateway )[^)\n]+/g);
      const [enroll, mint] = commands.map((script) => () => run(['sh', '-c', script], options));
      await enroll();
      await expectFence(gateway, await mint(), fleet);

      const probed = new URL(image.env.ROWFENCE_HEALTH_URL);
      expect(probed.host).toBe(settings.admin);
      const health = (path) =>
        run(image.healthCheck, { ...options, env: { ...options.env, ROWFENCE_HEALTH_URL: gateway.admin + path } });
      await health(probed.pathname);
      await expect(health('/absent')).rejects.toMatchObject({ code: 1 });
      expect(await gateway.stop()).toBe(0);
    });
  });
});
