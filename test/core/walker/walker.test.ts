import { describe, expect, test } from 'vitest';
import { Denial } from '../../../gateway/core/denial.ts';
import { Walker, type WalkOptions, walkText } from '../../../gateway/core/walker/walker.ts';
import { forManyDice, RULE_SETS } from './documents.ts';

const RULES = { keys: new Set(['stream', 'streams', 'slug']), nameKeys: new Set(['by']), ignore: [] };

/** Every name as "path=name", and how the walk ended. */
function walk(pieces: string[], options: Partial<WalkOptions> = {}) {
  const found: string[] = [];
  const walker = new Walker({
    rules: RULES,
    maxDepth: 64,
    side: 'response',
    onName: (name, where) => void found.push(`${where().path}=${name}`),
    ...options,
  });
  for (const piece of pieces) walker.write(piece);
  return { denial: walker.end(), found };
}

/** The names of a text that must be readable, and must give the same whole as a character at a time. */
function namesIn(text: string, options: Partial<WalkOptions> = {}): string[] {
  const whole = walk([text], options);
  expect(whole.denial).toBeUndefined();
  expect(walk(text.split(''), options)).toEqual(whole);
  return whole.found;
}

const embed = (text: string) => JSON.stringify({ t: text });

describe('names', () => {
  test.each([
    ['a string at any depth', '{"a":[0,{"b":{"stream":"x"}}]}', ['/a/1/b/stream=x']],
    ['a number, as written', '{"slug":1.50,"stream":-1E3}', ['/slug=1.50', '/stream=-1E3']],
    ['each one in nested arrays', '{"streams":["x",[null,[7]]]}', ['/streams/0=x', '/streams/1/1/0=7']],
    ['every occurrence of a key', '{"slug":"x","slug":"y"}', ['/slug=x', '/slug=y']],
    ['keys and names after unescaping', '{"\\u0073lug":"a\\/\\u00e9"}', ['/slug=a/é']],
    ['none in null, booleans and ""', '{"streams":[null,true,false,""]}', []],
    ['none under a key that is only similar', '{"Slug":"x","slugs":"x","slu":"x","slug ":"x"}', []],
    ['those of an object under a watched key', '{"stream":{"id":"x","slug":"y"}}', ['/stream/slug=y']],
    ['a watched string that looks like JSON', '{"slug":"[1]"}', ['/slug=[1]']],
    ['member names, one level only', '{"by":{"x":{"y":1},"":2,"z":"w"}}', ['/by/x=x', '/by/z=z']],
    ['member names in arrays and embedded JSON', '{"by":[{"x":1},"{\\"y\\":1}","z"]}', ['/by/0/x=x', '/by/1/y=y']],
    ['with the path escaped', '{"a/~":{"slug":"x"}}', ['/a~1~0/slug=x']],
  ])('finds %s', (_, text, found) => {
    expect(namesIn(text)).toEqual(found);
  });

  test('a denial from onName stops the walk and is its result', () => {
    const seen: string[] = [];
    const onName = (slug, where) => (seen.push(slug) === 2 ? new Denial('boundary-violation', where()) : undefined);
    const denial = walkText('{"streams":["a","b","c"]}', { rules: RULES, maxDepth: 9, side: 'response', onName });
    expect(denial?.detail).toEqual({ key: 'streams', path: '/streams/1' });
    expect(seen).toEqual(['a', 'b']);
  });

  test('each of several lines is a document of its own', () => {
    expect(namesIn('{"slug":"x"}\r\n\n[{"slug":7}]\n1', { lines: true })).toEqual(['/slug=x', '/0/slug=7']);
  });
});

describe('embedded JSON', () => {
  test.each([
    ['after blanks and a byte-order mark', '\ufeff \n{"slug":"x"}', ['/t/slug=x']],
    ['one document after another', '{"slug":"x"}\n5 true[{"slug":"y"}]', ['/t/slug=x', '/t/0/slug=y']],
    ['inside embedded JSON', embed(embed('{"slug":"x"}')), ['/t/t/t/slug=x']],
    ['past NaN and Infinity', '{"streams":[NaN,Infinity,-Infinity,-1]}', ['/t/streams/3=-1']],
    ['past empty containers', '[{ },"a",[ ],{"slug":"x"}]', ['/t/3/slug=x']],
    ['up to a syntax error', '[{"slug":"x"}, oops {"slug":"y"}]', ['/t/0/slug=x']],
    ['up to a string right before an error', '{"slug":"x"!', ['/t/slug=x']],
    ['up to a number right before an error', '{"slug":12!', ['/t/slug=12']],
    ['up to a number at the end', '{"slug":12', ['/t/slug=12']],
    ['up to a bad escape in a string that embeds more', '["{\\"slug\\":\\"x\\"} \\q"]', ['/t/0/slug=x']],
    ['with a cut-off name made illegal', '{"slug":"alpha', ['/t/slug=alpha…']],
    ['with a name that a raw line break ends', '{"slug":"alpha\nbeta"}', ['/t/slug=alpha…']],
    ['with a cut-off member name made illegal', '{"by":{"alpha', ['/t/by/alpha…=alpha…']],
  ])('is walked %s', (_, text, found) => {
    expect(namesIn(embed(text))).toEqual(found);
  });

  test.each(['see {"slug":"x"}', '[INFO] {"slug":"x"}', '"{\\"slug\\":1}"'])('prose is not read: %s', (text) => {
    expect(namesIn(embed(text))).toEqual([]);
  });

  test.each([
    '01',
    '1.',
    '1.e1',
    '1e',
    '1e+',
    '1e1e1',
    '1e1.1',
    '+1',
    '-',
    '--1',
    'nul',
    '-NaN',
    '"\\u12"',
    '[1,]',
    '{"a"}',
    '{"a":1,}',
    '[}',
    '{1:1}',
  ])('ends at the malformed value %s', (value) => {
    expect(namesIn(embed(`[{"slug":"x"},${value},{"slug":"y"}]`))).toEqual(['/t/0/slug=x']);
  });

  test('what it leaves open does not move what follows', () => {
    expect(namesIn('["{\\"streams\\":[[","x",{"slug":"y"}]')).toEqual(['/2/slug=y']);
  });
});

describe('ignore', () => {
  const rules = { ...RULES, ignore: [['t', '*', 'slug'], ['list', '1', 'stream'], ['by']] };

  test.each([
    ['holds through embedded JSON and *', embed('[{"slug":"x","stream":"y"}]'), ['/t/0/stream=y']],
    ['holds for one index', '{"list":[{"stream":"x"},{"stream":"y"}]}', ['/list/0/stream=x']],
    ['holds at that depth only', '{"t":{"slug":"x","a":{"b":{"slug":"y"}}}}', ['/t/slug=x', '/t/a/b/slug=y']],
    ['leaves what lies below watched', '{"t":[{"slug":"{\\"slug\\":7}"}]}', ['/t/0/slug/slug=7']],
    ['holds for member names', '{"by":{"x":1}}', []],
  ])('%s', (_, text, found) => {
    expect(namesIn(text, { rules })).toEqual(found);
  });
});

describe('arguments', () => {
  const side = 'arguments';

  test('keys match in any case', () => {
    expect(namesIn('{"SLUG":"x","ſtream":"y"}', { side })).toEqual(['/SLUG=x', '/ſtream=y']);
  });

  test.each([
    ['{"Slug":{"ne":"x"}}', 'Slug', '/Slug'],
    ['{"streams":["x",[{}]]}', 'streams', '/streams/1/0'],
    [embed('{"slug":{'), 'slug', '/t/slug'],
  ])('an object under a watched key is refused: %s', (text, key, path) => {
    expect(walk([text], { side }).denial).toMatchObject({ cause: 'argument-not-allowed', detail: { key, path } });
  });

  test('an object whose member names are watched is judged by them', () => {
    const rules = { ...RULES, nameKeys: new Set(['streams']) };
    expect(namesIn('{"streams":{"x":1}}', { side, rules })).toEqual(['/streams/x=x']);
  });
});

describe('what cannot be read', () => {
  test.each(['', '{"secret":1', '{"secret":1,}', '{} {}', '["secret\n"]', '[NaN]', 'secret'])(
    '%j is refused',
    (text) => {
      const { denial } = walk([text]);
      expect(denial?.cause).toBe('response-unreadable');
      expect(denial?.detail.reason).not.toContain('secret');
    },
  );

  test('depth counts the containers of embedded JSON too', () => {
    expect(walk([embed('[[]]')], { maxDepth: 3 }).denial).toBeUndefined();
    expect(walk([embed('[[[]]]')], { maxDepth: 3 }).denial?.cause).toBe('response-too-large');
  });

  test.each(['['.repeat(1e6), embed('['.repeat(1e6))])('a million open brackets are refused (%#)', (text) => {
    expect(walk([text]).denial?.cause).toBe('response-too-large');
  });

  test('strings are not looked into when nothing is watched', () => {
    const rules = { keys: new Set<string>(), nameKeys: new Set<string>(), ignore: [] };
    expect(walk([embed('[[[]]]')], { rules, maxDepth: 1 }).denial).toBeUndefined();
  });

  test('JSON may be embedded sixteen times over, and no more', () => {
    let text = '{"slug":7}';
    const wrap = () => `["${text.replaceAll('\\', '\\u005c').replaceAll('"', '\\u0022')}"]`;
    for (let level = 0; level < 16; level++) text = wrap();
    expect(namesIn(text)).toEqual([`${'/0'.repeat(16)}/slug=7`]);
    expect(walk([wrap()]).denial?.cause).toBe('response-too-large');
  });

  test('a name is read whole up to its limit, and refused past it', () => {
    const longest = 'x'.repeat(16_384);
    expect(namesIn(`{"slug":"${longest}"}`)).toEqual([`/slug=${longest}`]);
    expect(walk([`{"slug":"${longest}x"}`]).denial?.cause).toBe('response-too-large');
  });

  test('a huge key is shortened in the path', () => {
    expect(walk([`{"${'k'.repeat(1e6)}":{"slug":7}}`]).found).toEqual([`/${'k'.repeat(128)}…/slug=7`]);
  });
});

describe('generated documents', () => {
  function plainWalk(value, rules, steps: string[], under = { values: false, members: false }): string[] {
    const found = (name, at) =>
      `${at.map((step) => `/${step.replaceAll('~', '~0').replaceAll('/', '~1')}`).join('')}=${name}`;
    if (value === null || value === '' || typeof value === 'boolean') return [];
    if (Array.isArray(value))
      return value.flatMap((each, index) => plainWalk(each, rules, [...steps, `${index}`], under));
    if (typeof value !== 'object') {
      if (under.values) return [found(value, steps)];
      return /^\s*[[{]/.test(value) ? plainWalk(JSON.parse(value.trim()), rules, steps, under) : [];
    }
    return Object.entries(value).flatMap(([key, each]) => {
      const at = [...steps, key];
      const counts = !rules.ignore.some(
        (path) => path.length === at.length && path.every((step, i) => step === '*' || step === at[i]),
      );
      const inner = { values: counts && rules.keys.has(key), members: counts && rules.nameKeys.has(key) };
      return [...(under.members && key ? [found(key, at)] : []), ...plainWalk(each, rules, at, inner)];
    });
  }

  test('the walker finds what a walk over JSON.parse finds, however the text is split', () =>
    forManyDice(3000, (dice) => {
      const rules = dice.pick(RULE_SETS);
      const text = dice.document(false);
      const { denial, found } = walk(dice.split(text), { rules });
      expect(denial, text).toBeUndefined();
      expect(found.sort(), text).toEqual(plainWalk(JSON.parse(text), rules, []).sort());
    }));

  test('a message is readable exactly when JSON.parse takes it, and splitting changes nothing', () =>
    forManyDice(3000, (dice) => {
      const rules = dice.pick(RULE_SETS);
      const text = dice.below(2) ? dice.document(true) : dice.damage(dice.document(true));
      const split = walk(dice.split(text), { rules });
      if (split.denial) return expect(() => JSON.parse(text), text).toThrow();
      JSON.parse(text);
      expect(split, text).toEqual(walk([text], { rules }));
    }));
});
