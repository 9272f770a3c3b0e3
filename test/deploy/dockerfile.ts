import { mkdirSync, readdirSync, statSync } from 'node:fs';
import { dirname, join, posix } from 'node:path';
import { copySources, read } from './checkout.ts';
import { run, shellEnv } from './programs.ts';

function globExpression(glob) {
  return glob.replaceAll('.', '\\.').replace(/\*\*\/|\*/g, (star) => (star === '*' ? '[^/]*' : '(.*/)?'));
}

function instructions(file) {
  const lines = read(file).replaceAll('\\\n', '').split('\n');
  return lines.filter((line) => line && !line.startsWith('#'));
}

/** Whether `.dockerignore` lets a path through: the last pattern that matches it, or a folder above it, decides. */
export function inContext(path) {
  const matches = (line) => new RegExp(`^${globExpression(line.replace(/^!/, ''))}(/|$)`).test(path);
  return instructions('.dockerignore').findLast(matches)?.startsWith('!') ?? true;
}

/**
 * Replays a Dockerfile with a folder for each stage's root, and `nodeBin` for its base image. A `RUN` is not confined
 * to that folder, so one that names an absolute path is refused. Gives the stages by name.
 */
export async function replay(file, scratch, nodeBin) {
  const context = join(scratch, 'context');
  await copySources(context, inContext);
  // As in a checkout made under a strict umask.
  await run(['chmod', '-R', 'go=', context]);
  const stages = {};
  let stage;
  const inside = (path) => join(stage.root, posix.resolve(stage.workdir, path));

  const steps = {
    async FROM(rest) {
      const [base, , name] = rest.split(' ');
      const root = join(scratch, name);
      stage = { workdir: '/', env: { PATH: '' }, owners: {}, ...structuredClone(stages[base]), root };
      stages[name] = stage;
      if (stages[base]) await run(['cp', '-al', stages[base].root, root]);
    },
    WORKDIR(path) {
      stage.workdir = posix.resolve(stage.workdir, path);
      mkdirSync(inside('.'), { recursive: true });
    },
    async COPY(rest) {
      const flag = (name) => new RegExp(`--${name}=(\\S+)`).exec(rest)?.[1];
      const sources = rest.split(' ').filter((word) => !word.startsWith('--'));
      const target = sources.pop();
      if (flag('chown')) stage.owners[target] = flag('chown');
      for (const source of sources) {
        const pattern = join(flag('from') ? stages[flag('from')].root : context, source);
        const wanted = new RegExp(`^${globExpression(posix.basename(source))}$`);
        const names = readdirSync(dirname(pattern)).filter((name) => wanted.test(name));
        if (names.length === 0) throw new Error(`COPY finds no ${source}`);
        for (const from of names.map((name) => join(dirname(pattern), name))) {
          mkdirSync(dirname(inside(target)), { recursive: true });
          await run(['cp', '-al', statSync(from).isDirectory() ? `${from}/.` : from, inside(target)]);
        }
      }
    },
    async RUN(script) {
      if (/(^|[\s=])\//.test(script)) throw new Error(`RUN ${script} would leave the stage's folder`);
      await run(['sh', '-c', script], { cwd: inside('.'), env: shellEnv(nodeBin) });
    },
    ENV(rest) {
      const [name, value] = rest.split(/=(.*)/);
      stage.env[name] = value.replace(/\$(\w+)/g, (_, other) => stage.env[other]);
    },
    USER: (user) => Object.assign(stage, { user }),
    EXPOSE: () => {},
    HEALTHCHECK: (rest) => Object.assign(stage, { healthCheck: JSON.parse(rest.split(' CMD ')[1]) }),
    ENTRYPOINT: (list) => Object.assign(stage, { entrypoint: JSON.parse(list) }),
    CMD: (list) => Object.assign(stage, { command: JSON.parse(list) }),
  };

  for (const line of instructions(file)) {
    const [keyword, rest] = line.split(/ (.*)/);
    await steps[keyword](rest);
  }
  return stages;
}
