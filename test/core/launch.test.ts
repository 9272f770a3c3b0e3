import { posix } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { isName } from '../../gateway/core/access/names.ts';
import { Denial } from '../../gateway/core/denial.ts';
import { Launcher } from '../../gateway/core/launch.ts';
import { Rulebook } from '../../gateway/core/policy/rulebook.ts';
import { admit, NO_CALL } from '../../gateway/core/request/authorize.ts';
import { runs } from '../support/fuzz.ts';
import { principalOf, rulebookOf } from '../support/rules.ts';

const launch = (argument, names, env = {}) => new Launcher({ command: ['run', argument], env, cwd: '/' }).for(names);

test.each([
  ['/data/{name}', ['alpha'], ['/data/alpha']],
  ['--for={name}', ['-a'], ['--for=-a']],
  ['/data/{+name}', ['acme/prod'], ['/data/acme/prod']],
  ['{names}', ['a', 'b'], ['a', 'b']],
  ['{+names}', ['a/', 'b/c'], ['a/', 'b/c']],
  ['fixed', ['*'], ['fixed']],
  ['fixed', [], ['fixed']],
  ['{{name}}', ['names'], ['{names}']],
])('%s for %j is %j', (argument, names, filled) => {
  expect(launch(argument, names)).toMatchObject({ command: ['run', ...filled], slice: JSON.stringify(names) });
});

test.each([
  ['{name}', [], 'needs a name'],
  ['{names}', [], 'needs a name'],
  ['{name}', ['a', 'b'], 'more than one'],
  ['{+name}', ['*'], '"*"'],
  ['{+names}', ['*'], '"*"'],
  ['{+name}', ['a/'], 'a branch'],
  ['{names}', ['a/'], 'a branch'],
  ['/data/{name}', ['a/b'], 'write "{+name}"'],
  ['{names}', ['a', 'b/c'], 'write "{+names}"'],
  ['{name}.json', ['-a'], 'an option'],
  ['{+names}', ['a', '-b/'], 'an option'],
  ['/data/{name}', ['.snapshot'], 'starts with "."'],
  ['{+names}', ['a', 'b/..data'], 'starts with "."'],
  ['{name}', ['é'], 'not ASCII'],
])('%s for %j is denied', (argument, names, reason) => {
  expect(launch(argument, names).detail.reason).toContain(reason);
});

test('a name in "env" is held to the same rules, and cannot spell a place for the secret', () => {
  expect(launch('fixed', ['a/b'], { FILE: '{name}' })).toBeInstanceOf(Denial);
  expect(launch('fixed', ['secret'], { A: '{{name}}', B: '{name}:{secret}' }).env).toEqual([
    ['A', ['{secret}']],
    ['B', ['secret:', '']],
  ]);
});

test('whatever the name, {name} gives a folder of its own directly under the written one', () => {
  const names = fc.string({ unit: fc.constantFrom(...'ab./-@:+'), minLength: 1, maxLength: 6 }).filter(isName);
  fc.assert(
    fc.property(names, (name) => {
      const filled = launch('/data/{name}', [name]);
      if (filled instanceof Denial) expect(name).toMatch(/^\.|\//);
      else expect(posix.parse(posix.resolve(filled.command[1]))).toMatchObject({ dir: '/data', base: name });
    }),
    runs(500),
  );
});

test("the policy's pattern holds for every name that a process is started for", () => {
  const { policy } = rulebookOf({
    slice: { pattern: '^[a-z]+$' },
    tools: { put: { classes: ['open'], needs: 'write' } },
  });
  const rulebook = new Rulebook(policy, 512, [], { command: ['run', '{names}'], env: {}, cwd: '/' });
  const put = { ...NO_CALL, uses: [{ rule: policy.tools.get('put'), waived: [] }] };
  expect(admit(rulebook, principalOf(rulebook, 'a=write', 'b'), put).launch.command).toEqual(['run', 'a', 'b']);
  expect(admit(rulebook, principalOf(rulebook, 'a=write', 'b:c'), put).detail.slug).toBe('b:c');
});
