import { LEAKS } from '../../../../core/denial.ts';
import type { Timeline } from '../../api.ts';
import { item, onArrowKey } from '../keyboard.ts';
import { counted, utc, visible } from '../parts/text.tsx';
import type { Query } from '../place.ts';

const COLOURS = 5;
const MOST_TICKS = 9;
const BARS_A_TICK = [1, 2, 4, 6, 12];
const MINUTE = 60_000;
const DAY = 24 * 60 * MINUTE;

interface Props {
  readonly timeline: Timeline;
  /** The only cause to draw, if one is picked. */
  readonly cause: string | undefined;
  readonly here: (change: Query) => string;
}

/** Stacked bars. A bar leads to its stretch of time, and an entry of the legend to its cause. */
export function TimelineChart({ timeline: { since, until, bucketMs, counts }, cause, here }: Props) {
  const totals = new Map<string, number>();
  for (const { cause, count } of counts) totals.set(cause, (totals.get(cause) ?? 0) + count);
  const leaks = LEAKS.filter((name) => totals.has(name));
  const violations = leaks.reduce((sum, name) => sum + (totals.get(name) ?? 0), 0);
  const others = [...totals].filter(([name]) => !LEAKS.includes(name)).sort((a, b) => b[1] - a[1]);
  const order = [...leaks, ...others.map(([name]) => name)];
  const colourOf = (name: string) => {
    const rank = others.findIndex(([other]) => other === name);
    return `var(--${LEAKS.includes(name) ? 'danger' : rank < COLOURS ? `series-${rank}` : 'series-rest'})`;
  };

  const start = Math.floor(since / bucketMs) * bucketMs;
  const drawn = counts.filter((count) => cause === undefined || count.cause === cause);
  const bars = Array.from({ length: Math.ceil((until - start) / bucketMs) }, (_, index) => {
    const at = start + index * bucketMs;
    const parts = drawn
      .filter((part) => part.at === at)
      .sort((a, b) => order.indexOf(a.cause) - order.indexOf(b.cause));
    return { at, parts, sum: parts.reduce((sum, { count }) => sum + count, 0) };
  });
  const most = Math.max(...bars.map(({ sum }) => sum));
  const first = bars.find(({ sum }) => sum > 0);

  return (
    <>
      <header>
        <h2>
          {counted(
            bars.reduce((all, { sum }) => all + sum, 0),
            'denial',
          )}
        </h2>
        {most > 0 && <span class="muted">{most.toLocaleString('en')} in the tallest bar</span>}
        {violations > 0 && (
          <a class="alarm" href={here({ cause: leaks[0] })}>
            <strong>{counted(violations, 'boundary violation')}</strong> · the server answered with another tenant's
            rows
          </a>
        )}
      </header>
      <nav class="bars" aria-label="Denials over time" onKeyDown={onArrowKey}>
        {bars.map((bar) => {
          if (bar.sum === 0) return <span key={bar.at} />;
          const lines = bar.parts.map((part) => `${visible(part.cause)}: ${part.count.toLocaleString('en')}`);
          const title = [utc(bar.at), ...lines].join('\n');
          return (
            <a
              key={bar.at}
              href={here({ since: bar.at, until: bar.at + bucketMs })}
              title={title}
              {...item(bar === first)}
            >
              {bar.parts.map((part) => (
                <i
                  key={part.cause}
                  class={LEAKS.includes(part.cause) ? 'violation' : undefined}
                  style={{ height: `${(100 * part.count) / most}%`, background: colourOf(part.cause) }}
                />
              ))}
            </a>
          );
        })}
      </nav>
      <Ticks starts={bars.map(({ at }) => at)} bucketMs={bucketMs} />
      <nav class="legend" aria-label="Causes" onKeyDown={onArrowKey}>
        {order.map((name, index) => (
          <a
            key={name}
            href={here({ cause: name === cause ? undefined : name })}
            aria-current={name === cause}
            {...item(index === 0)}
          >
            <i style={{ background: colourOf(name) }} />
            {visible(name)} <span class="muted">{totals.get(name)?.toLocaleString('en')}</span>
          </a>
        ))}
      </nav>
    </>
  );
}

/** Labels the bars that start at a round time. */
function Ticks({ starts, bucketMs }: { starts: readonly number[]; bucketMs: number }) {
  const step = bucketMs * (BARS_A_TICK.find((count) => starts.length / count <= MOST_TICKS) ?? 12);
  const label = (at: number) => (at % DAY === 0 ? utc(at).slice(5, 10) : utc(at).slice(11, step < MINUTE ? 19 : 16));
  return (
    <div class="ticks">
      {starts.map((at, index) => {
        const share = index / starts.length;
        return (
          at % step === 0 &&
          share < 0.95 && (
            <span key={at} style={{ left: `${100 * share}%` }}>
              {label(at)}
            </span>
          )
        );
      })}
    </div>
  );
}
