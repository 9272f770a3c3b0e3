import { parser } from '@prometheus-io/lezer-promql';
import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import {
  MAX_QUERY_DEPTH,
  MAX_QUERY_LENGTH,
  MAX_QUERY_TOKENS,
  restrictPromql,
} from '../../../gateway/core/request/promql.ts';
import { atOnce } from '../../../gateway/core/work.ts';
import { runs } from '../../support/fuzz.ts';
import { LAST, NO_PROMETHEUS, Prometheus } from '../../support/prometheus.ts';

const restrict = (query, names = ['acme']) => atOnce(restrictPromql(query, 'tenant', names));
const refusal = (text) => ({ problem: expect.stringContaining(text) });

/** Each is a metric's name to one parser or both, and also a keyword or a function. */
const KEYWORDS = 'sum count_values by without and or unless group start end offset rate info fill anchored'.split(' ');
const METRICS = ['spend', 'job:spend', ...KEYWORDS.filter((name) => name !== 'offset')];
const SPACES = [' ', '\n', '\t', '\r', '\u00a0', ' # spend\n', '#\r or spend\n', '#"\n', '#`\r}\n'];
const STRINGS = [
  '"api"',
  "'beta'",
  '`.*`',
  '""',
  '"}"',
  '"#"',
  '"\\""',
  "'\\''",
  '"\\\\"',
  '`\\`',
  '"\\x62eta"',
  '`\n`',
];

const one = (...choices) => fc.constantFrom(...choices);
/** A list of tokens, from fixed text (split at spaces) and generated parts. */
const sequence = (...parts) =>
  fc
    .tuple(...parts.map((part) => (typeof part === 'string' ? fc.constant(part.split(' ')) : part)))
    .map((tokens) => tokens.flat());
const phrase = (...choices) => one(...choices).map((text) => text.split(' ').filter(Boolean));
const matcher = sequence(one('tenant', 'job', 'on'), one('=', '!=', '=~', '!~'), one(...STRINGS));
const selector = fc.oneof(
  sequence(one(...METRICS)),
  sequence(one(...METRICS), '{', matcher, phrase('', ','), '}'),
  sequence('{ __name__ = "spend" ,', matcher, '}'),
);
const modifier = phrase('', '', 'offset 1m', 'offset - 1m', `@ ${LAST}`, '@ start ( )', '@ end ( ) offset 1m');
const { vector } = fc.letrec((tie) => ({
  vector: fc.oneof(
    { maxDepth: 4, depthSize: 'large' },
    sequence(selector, modifier),
    sequence('(', tie('vector'), ')'),
    sequence('-', tie('vector')),
    sequence(phrase('sum', 'count by ( job )', 'MAX without ( tenant , )', 'abs', 'absent'), '(', tie('vector'), ')'),
    sequence('sum_over_time (', selector, '[ 5m ]', modifier, ')'),
    sequence('count_over_time ( (', tie('vector'), phrase(') [ 5m : 1m ]', ') [ 5m : ]'), modifier, ')'),
    sequence('label_replace (', tie('vector'), ', "tenant" ,', one(...STRINGS), ', "job" , ".*" )'),
    sequence(tie('vector'), phrase('+ 1', '* -1', '> bool 0x10', '^ .5e+1', '< Inf')),
    sequence(
      tie('vector'),
      phrase('+', 'or', 'unless', 'atan2', 'and on ( )', '== bool', '* ignoring ( job ) group_left ( job )'),
      tie('vector'),
    ),
  ),
}));
const spaces = fc.array(one(...SPACES), { minLength: 1 });
const spaced = (tokens, gaps) => tokens.map((token, at) => token + gaps[at % gaps.length]).join('');
const wellFormed = fc.tuple(vector, spaces).map(([tokens, gaps]) => spaced(tokens, gaps));
const splinter = one(...'"\'`\\#\r\n(){}[]:,-@.1e\0', '', ' or spend ', 'spend', ' bool ', ' group_left ', ...KEYWORDS);
const damaged = fc
  .tuple(vector, fc.array(fc.tuple(fc.nat(), fc.nat(2), splinter), { minLength: 1, maxLength: 2 }))
  .map(([tokens, edits]) =>
    edits.reduce(
      (text, [at, cut, put]) => text.slice(0, at % text.length) + put + text.slice((at % text.length) + cut),
      tokens.join(' '),
    ),
  );

function selectorsOf(query) {
  const found = [];
  parser.parse(query).iterate({
    enter({ name, from, to }) {
      if (name === 'VectorSelector') found.push(query.slice(from, to));
    },
  });
  return found;
}

describe('restrictPromql', () => {
  test.each([
    [undefined, '{$}'],
    ['spend', 'spend{$}'],
    ['{}', '{$}'],
    ['job:spend{job="api",}', 'job:spend{job = "api",$}'],
    ['spend{tenant="beta"}', 'spend{tenant = "beta",$}'],
    ['sum by (job) (spend)', 'sum by(job)(spend{$})'],
    ['a / on(job) group_left(b) c', 'a{$}/ on(job)group_left(b)c{$}'],
    ['rate(a[5m] offset 1h)[1h:1m] @ end()', 'rate(a{$}[5m]offset 1h)[1h : 1m]@ end()'],
    ['topk(scalar(a), b)', 'topk(scalar(a{$}),b{$})'],
    ['sum + rate + info', 'sum{$}+ rate{$}+ info{$}'],
    ['{"my.metric", "my.label"="}"}', '{"my.metric","my.label" = "}",$}'],
    ['a{b=`\\`} or a{b="\\"#"}', 'a{b = `\\`,$}or a{b = "\\"#",$}'],
    ['1or-a', '1 or - a{$}'],
    ['time() - Inf', 'time()- Inf'],
    ['a # \r or b', 'a{$}'],
    ['a{b="c" # }\n}', 'a{b = "c",$}'],
    ['- #\r b + \n 1', '- 1'],
  ])('%j becomes %j', (query, expected) => {
    expect(restrict(query)).toBe(expected.replaceAll('$', 'tenant="acme"'));
  });

  test.each([
    [['a.b+c'], '{tenant="a.b+c"}'],
    [['a.b', 'c+'], String.raw`{tenant=~"a\\.b|c\\+"}`],
    [['acme/'], '{tenant=~"acme/.*"}'],
    [['é/', 'b'], '{tenant=~"é/.*|b"}'],
  ])('the names %j are matched by %s', (names, expected) => {
    expect(restrict(undefined, names)).toBe(expected);
  });

  test.each(['', '# a', 'a b', 'sum(a', 'a{b}', 'a}', 'unknown(a)', 'Info(a)', 'a{b=`c}', 'a\0', 'a; b'])(
    '%j is not PromQL',
    (query) => {
      expect(restrict(query)).toEqual(refusal('not PromQL'));
    },
  );

  test.each(['a{b="c\n} or a{b="c"}', "a{b='c\n}", '"a\\"', 'a{b="\\\n"}', 'a{b="\\x"}', 'a{b="\\\'"}', '{"a\n}'])(
    '%j has a string that another parser could end elsewhere',
    (query) => {
      expect(restrict(query)).toEqual(refusal('the string at character'));
    },
  );

  test.each(['info(a)', 'sum(info (a, {b="c"}))'])('%s reads series by itself', (query) => {
    expect(restrict(query)).toEqual(refusal('info() reads series by itself'));
  });

  test('the grammar has not grown: if it has, see whether what is new reads series by itself', () => {
    expect(parser.nodeSet.types.length).toBe(187);
  });

  test('a query is refused just past each limit', () => {
    const long = (length) => 'a'.repeat(length);
    expect(restrict(long(MAX_QUERY_LENGTH))).toBeTypeOf('string');
    expect(restrict(long(MAX_QUERY_LENGTH + 1))).toEqual(refusal('longer than'));

    const wide = `sum by (${'a, '.repeat((MAX_QUERY_TOKENS - 8) / 2)} a) (a)`;
    expect(restrict(wide)).toBeTypeOf('string');
    expect(restrict(`-${wide}`)).toEqual(refusal('tokens'));

    const deep = (levels) => `${'('.repeat(levels - 2)}1${')'.repeat(levels - 2)}`;
    expect(restrict(deep(MAX_QUERY_DEPTH))).toBeTypeOf('string');
    expect(restrict(deep(MAX_QUERY_DEPTH + 1))).toEqual(refusal('nested'));
  });

  test('a wide slice cannot be repeated without end', () => {
    const names = Array.from({ length: 2000 }, (_, at) => `stream-${at}`);
    expect(restrict('a+a', names)).toBeTypeOf('string');
    expect(restrict(`${'a+'.repeat(100)}a`, names)).toEqual(refusal('too many selectors'));
  });

  test.each(['-1^', 'abs(', 'sum(', '(', '-', 'a+'])('the parser is stopped early in a run of %j', (piece) => {
    expect(restrict(piece.repeat(MAX_QUERY_LENGTH / 4))).toEqual(refusal('tokens'));
  });

  test('every selector gets the matcher, and spaces and comments change nothing', () => {
    fc.assert(
      fc.property(vector, spaces, (tokens, gaps) => {
        const plain = tokens.join(' ');
        const restricted = restrict(plain);
        const selectors = selectorsOf(restricted);
        expect(selectors).toHaveLength(selectorsOf(plain).length);
        for (const each of selectors) expect(each).toMatch(/[{,]tenant="acme"}$/);
        expect(restrict(spaced(tokens, gaps))).toBe(restricted);
      }),
      runs(500),
    );
  });
});

// One server holds everyone's series and the other only the caller's, so any difference between them is a leak.
describe.skipIf(NO_PROMETHEUS)('restrictPromql, before Prometheus', () => {
  const SLICE = ['a.c', 'team/'];
  const seriesOf = (labels, value) =>
    Object.fromEntries(
      [...METRICS, 'offset'].flatMap((name) => labels.map((each, at) => [`${name}{${each}}`, value * (at + 1)])),
    );
  const own = seriesOf(['tenant="a.c",job="api"', 'tenant="team/x",job="web"'], 1);
  const foreign = seriesOf(
    [...['beta', 'abc', 'a.cd', 'xa.c', 'team', 'teams/x'].map((name) => `tenant="${name}",job="api"`), 'job="db"'],
    1000,
  );
  let shared;
  let alone;

  beforeAll(async () => {
    [shared, alone] = [new Prometheus(), new Prometheus()];
    await Promise.all([shared.start({ ...own, ...foreign }), alone.start(own)]);
  });

  afterAll(() => Promise.all([shared?.close(), alone?.close()]));

  async function answer(server, query) {
    const { errorType, data } = await server.ask('query', { query, time: LAST });
    return errorType ?? data.result.map((row) => JSON.stringify(row)).sort();
  }

  /** True if the query ran and gave rows. */
  async function expectNoLeak(query) {
    const restricted = restrict(query, SLICE);
    if (typeof restricted !== 'string') return false;
    const [got, expected] = await Promise.all([answer(shared, restricted), answer(alone, restricted)]);
    expect(got).toEqual(expected);
    return Array.isArray(got) && got.length > 0;
  }

  test('Prometheus ends a comment at a carriage return, which the parser does not', async () => {
    const query = 'vector(0) > 1 #\r or sum(spend)';
    expect(selectorsOf(query)).toEqual([]);
    expect(await answer(shared, query)).toEqual([expect.stringContaining('28003')]);
    expect(await answer(shared, restrict(query, SLICE))).toEqual([]);
  });

  test.each([
    'sum by (job) (spend)',
    'label_replace(sum(spend), "tenant", "a.c", "", "")',
    'count({__name__=~".+"})',
    'count({tenant!=""}) + count({job=~".*"})',
    'absent(spend{tenant="beta"})',
    'absent(spend{tenant=""})',
    'count_values("tenant", spend)',
    'vector(scalar(sum(spend)))',
    'spend{job=`\\`} or spend #`}',
    'spend{job="\\\\"} or spend #"}',
    'spend{job="\r"} or spend',
    'spend * on(job) group_left (spend) -spend',
    'sum(sum) + SUM(by) + sum(or or or) + sum(start @ start())',
    'max_over_time(sum(spend offset 1m)[5m:1m] @ end())',
    '- #\r sum(spend) + \n 1',
  ])('%j gives rows, and the same as if no other tenant existed', async (query) => {
    expect(await expectNoLeak(query)).toBe(true);
  });

  test.each([
    'offset',
    'offset offset 1m',
    'sum(offset)',
    '{"spend"}',
    'spend + fill(0) spend',
    'spend + fill (0) - spend',
    'spend anchored',
    'spend </ spend',
    'spend{job="\n} or spend{job="} or spend #"}',
    'spend{job="\\\n"} or spend',
    'spend[5m:spend]',
    '1_0 + 0x_spend',
  ])('%j, which the two read differently or not at all, leaks nothing', async (query) => {
    await expectNoLeak(query);
  });

  test('a query means what it meant, over the series of the caller', async () => {
    let compared = 0;
    await fc.assert(
      fc.asyncProperty(vector, async (tokens) => {
        const query = tokens.join(' ');
        const expected = await answer(alone, query);
        // `absent` copies a label from its selector only if one matcher names it.
        fc.pre(expected !== 'bad_data' && !query.includes('absent'));
        expect(await answer(shared, restrict(query, SLICE))).toEqual(expected);
        compared += Number(Array.isArray(expected) && expected.length > 0);
      }),
      runs(300),
    );
    expect(compared).toBeGreaterThan(100);
  });

  test.each([
    ['well-formed', wellFormed, 300],
    ['damaged', damaged, 3000],
  ])('no %s query tells that other tenants exist', async (_, queries, count) => {
    let answered = 0;
    await fc.assert(
      fc.asyncProperty(queries, async (query) => {
        answered += Number(await expectNoLeak(query));
      }),
      runs(count),
    );
    expect(answered).toBeGreaterThan(50);
  });
});
