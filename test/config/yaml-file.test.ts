import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { z } from 'zod';
import { jsonText } from '../../gateway/config/shape.ts';
import { readYamlFile } from '../../gateway/config/yaml-file.ts';
import { scratch } from './scratch.ts';

const { site, file, refusal } = scratch();
const schema = z.strictObject({
  name: z.string().optional(),
  count: z.int().optional(),
  enabled: z.boolean().optional(),
  names: z.array(z.string()).optional(),
  mixed: z.array(z.union([z.string(), z.number(), z.boolean()])).optional(),
  groups: z.record(z.string(), z.record(z.string(), z.string())).optional(),
  json: jsonText.optional(),
  anything: z.unknown().optional(),
});
const read = (content, environment) => readYamlFile(file(content), schema, environment);
const refused = (content, environment) => refusal(() => read(content, environment));

describe('a file as people save it', () => {
  const clean = 'name: |-\n  one\n  two\ngroups:\n  x: { k: v }\n  y: { k: v, l: w }\n';
  test.each([
    ['CRLF', clean.replaceAll('\n', '\r\n')],
    ['CR', `# head\n${clean}`.replaceAll('\n', '\r')],
    ['a byte-order mark', `\ufeff${clean}`],
    ['comments and a document marker', `# head\n---\n\n${clean}# tail`],
    ['anchors and a merge key', 'name: "one\\ntwo"\ngroups:\n  x: &x { k: v }\n  y: { <<: *x, l: w }'],
    [
      'JSON with tabs',
      JSON.stringify({ name: 'one\ntwo', groups: { x: { k: 'v' }, y: { k: 'v', l: 'w' } } }, null, '\t'),
    ],
  ])('with %s means the same as a clean one', (_, content) => {
    expect(read(content)).toEqual({ name: 'one\ntwo', groups: { x: { k: 'v' }, y: { k: 'v', l: 'w' } } });
  });

  test("a map's own keys win over merged ones, and the earlier merged map over the later", () => {
    const { groups } = read('groups:\n  x: &x { a: x, b: x }\n  y: &y { b: y, c: y }\n  z: { a: z, <<: [*x, *y] }');
    expect(groups.z).toEqual({ a: 'z', b: 'x', c: 'y' });
  });

  test.each([
    ['UTF-16', Buffer.from('\ufeffname: x', 'utf16le'), /UTF-16.*Save it as UTF-8/],
    ['Latin-1', Buffer.from('name: café', 'latin1'), /not valid UTF-8/],
    ['nothing but comments', '# name: x\n', /file.yaml:1: the file is empty/],
    ['tabs', 'groups:\n\tx: {}', /file.yaml:2: .*use spaces/],
    ['one line under a tab', 'groups:\n  x:\n\ta: b\n    c: d\nname: e', /^file.yaml:3: .*use spaces$/],
    ['a tab in a list', '- name: a\n\tb: c\n  d: e', /^file.yaml:2: .*use spaces$/],
    ['a code fence', '```yaml\nname: a\nnames: [b]\n```\n', /^file.yaml:1: .*Markdown code fence.*$/],
    ['a no-break space', 'name:\u00a0a\nnames: [b]\n', /^file.yaml:1: .*no-break space.*$/],
    ['two documents', 'name: a\n---\nname: b', /file.yaml:2: .*several documents/],
    ['an unquoted star', 'names:\n  - *\n', /file.yaml:2: .*quotes/],
    ['an unknown tag', 'name: !env X', /file.yaml:1: .*tag/],
    ['a list as a key', 'groups:\n  [a]: {}', /file.yaml:2: groups: a key must be text/],
    ['a merged list', 'groups:\n  <<: [a]', /file.yaml:2: groups: "<<" takes a map/],
    ['too many bytes', Buffer.alloc(33 * 2 ** 20, ' '), /over 32 MiB/],
  ])('with %s is refused by its cause', (_, content, message) => {
    expect(refused(content)).toMatch(message);
  });

  test('a missing file and a folder are told apart', () => {
    expect(refusal(() => readYamlFile(site.path('none.yaml'), schema))).toMatch(/^none.yaml: there is no such file/);
    expect(refusal(() => readYamlFile(site.dir, schema))).toMatch(/is a folder/);
  });
});

describe('names', () => {
  const names = [
    '007',
    '7',
    'no',
    'true',
    'True',
    '1e3',
    '1.10',
    '0x1F',
    '0o17',
    'null',
    '~',
    '.inf',
    '-0',
    '12345678901234567890',
  ];

  test.each(['', '%YAML 1.1\n---\n'])('stay as typed, as values and as keys (%j)', (head) => {
    const pairs = names.map((name) => `    ${name}: ${name}`).join('\n');
    expect(read(`${head}names: [${names.join(', ')}]\ngroups:\n  x:\n${pairs}`)).toEqual({
      names,
      groups: { x: Object.fromEntries(names.map((name) => [name, name])) },
    });
  });

  test('where a number may stand too, only what would read back unchanged is one', () => {
    expect(read('mixed: [7, "7", 007, 1.0, true, 12345678901234567890]').mixed).toEqual([
      7,
      '7',
      '007',
      '1.0',
      true,
      '12345678901234567890',
    ]);
  });

  test('any plain name comes back as it was typed', () => {
    const plain = fc.stringMatching(/^[0-9a-fxonulTN.+][0-9a-fxonulru._+-]{0,6}$/);
    fc.assert(
      fc.property(plain, (name) => {
        expect(read(`name: ${name}\ngroups:\n  ${name}: {}`)).toEqual({ name, groups: { [name]: {} } });
      }),
      { seed: 1, numRuns: 200 },
    );
  });

  test("those of Object's own members are plain names, or refused by name", () => {
    expect(Object.keys(read('groups: { constructor: {}, toString: {} }').groups)).toEqual(['constructor', 'toString']);
    expect(refused('groups:\n  __proto__: { polluted: x }')).toMatch(/:2: groups.__proto__: this name is reserved/);
    expect(refused('constructor: x')).toMatch(/:1: constructor: unknown key/);
    expect({}.polluted).toBeUndefined();
  });
});

describe('JSON text', () => {
  test('keeps numbers as written, and takes what JSON cannot spell as text', () => {
    expect(read('json: { id: 12345678901234567890, n: [1.0, 1e3, 007, no, true, null], __proto__: "1" }').json).toBe(
      '{"id":12345678901234567890,"n":[1.0,1e3,"007","no",true,null],"__proto__":"1"}',
    );
  });

  test('equals the value that was written', () => {
    fc.assert(
      fc.property(fc.jsonValue({ maxDepth: 3 }), (value) => {
        const json = JSON.stringify(value);
        expect(JSON.stringify(JSON.parse(read(`json: ${json}`).json))).toBe(json);
      }),
      { seed: 2, numRuns: 200 },
    );
  });
});

describe('errors', () => {
  test('come all at once, in order, each with its line and fix', () => {
    expect(refused('nmae: a\ncount: many\nnames:\n  - a\n  - [b]\ncount: 2\nenabled: no\nname:').split('\n')).toEqual([
      'file.yaml:1: nmae: unknown key: did you mean "name"?',
      'file.yaml:2: count: must be a number',
      'file.yaml:5: names[1]: must be text',
      'file.yaml:6: count: duplicate of line 2: keep one',
      'file.yaml:7: enabled: must be true or false',
      'file.yaml:8: name: has no value: give it one, or remove it',
    ]);
  });

  test('a key is a duplicate however it is quoted', () => {
    expect(refused('groups:\n  7: {}\n  "7": {}')).toMatch(/:3: groups.7: duplicate of line 2/);
  });

  test('a key cannot drive the terminal', () => {
    expect(refused('"a\\e[2J\\nb": 1')).toContain('a\\u{1b}[2J\\u{a}b: unknown key');
  });

  test.each([
    'name: *hunter2',
    'name: !hunter2 x',
    'name: |hunter2',
    'name: "a" hunter2',
    'count: hunter2',
    'name: a: hunter2',
  ])('never quote a value: %s', (content) => expect(refused(content)).not.toContain('hunter2'));
});

describe('a file built to exhaust the reader', () => {
  const tower = (first, next) =>
    [
      'anything:',
      `  - &a0 ${first}`,
      ...Array.from({ length: 40 }, (_, at) => `  - &a${at + 1} ${next(`*a${at}`)}`),
    ].join('\n');

  test.each([
    ['aliases', tower('[x]', (alias) => `[${alias}, ${alias}]`), /aliases expand/],
    ['merge keys', tower('{ k: v }', (alias) => `{ <<: [${alias}, ${alias}] }`), /aliases expand/],
    ['a cycle', 'anything: &a [*a]', /stands for a value that holds it/],
    ['depth', `anything: ${'['.repeat(300)}${']'.repeat(300)}`, /nested/],
    ['great depth', `anything: ${'['.repeat(20_000)}${']'.repeat(20_000)}`, /nested/],
  ])('with %s is refused', (_, content, message) => {
    expect(refused(content)).toMatch(message);
  });

  test('an anchor used by thousands of entries is no such file', () => {
    const shared = { k: 'v' };
    const groups = Object.fromEntries(Array.from({ length: 3000 }, (_, at) => [`g${at}`, shared]));
    expect(read(stringify({ groups })).groups).toEqual(groups);
  });
});

describe('the environment', () => {
  test('fills text, numbers and booleans, and is not read in comments or keys', () => {
    const content = '# ${UNSET}\nname: a ${N} $${N} $N\ncount: ${N}\nenabled: "${B}"\ngroups:\n  ${N}: {}';
    expect(read(content, { N: '12', B: 'true' })).toEqual({
      name: 'a 12 ${N} $N',
      count: 12,
      enabled: true,
      groups: { '${N}': {} },
    });
  });

  test('cannot add structure, and is not expanded twice', () => {
    const value = '"]\ncount: 1 # ${X} $&';
    expect(read('names: ["${X}"]', { X: value })).toEqual({ names: [value] });
  });

  test('an unset name is one error', () => {
    expect(refused('count: ${MISSING}', {})).toBe(
      'file.yaml:1: count: the environment variable MISSING is not set: set it, or write the value here',
    );
    expect(refused('name: ${constructor}', {})).toMatch(/constructor is not set/);
    expect(refused('name: ${X:-default}', { X: 'x' })).toMatch(/with no default/);
  });

  test('is not read unless it is given', () => {
    expect(read('name: ${PATH}').name).toBe('${PATH}');
  });
});
