import type { Timeline } from '../../api.ts';
import { item, onArrowKey } from '../keyboard.ts';
import { VIOLATION } from '../parts/finding.tsx';
import { counted, utc, visible } from '../parts/text.tsx';
import type { Query } from '../place.ts';

const COLOURS = 5;
const TICKS = 5;
const DAY = 86_400_000;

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
  const violations = totals.get(VIOLATION) ?? 0;
  const others = [...totals].filter(([name]) => name !== VIOLATION).sort((a, b) => b[1] - a[1]);
  const order = [...(violations > 0 ? [VIOLATION] : []), ...others.map(([name]) => name)];
  const colourOf = (name: string) => {
    const rank = others.findIndex(([other]) => other === name);
    return `var(--${name === VIOLATION ? 'danger' : rank < COLOURS ? `series-${rank}` : 'series-rest'})`;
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
  const length = bars.length * bucketMs;
  const tick = (at: number) =>
    length > 2 * DAY ? utc(at).slice(5, 16) : utc(at).slice(11, bucketMs < 60_000 ? 19 : 16);

  return (
    <>
      <header>
        <h2>
          {counted(
            bars.reduce((all, { sum }) => all + sum, 0),
            'denial',
          )}
        </h2>
        {most > 0 && <span class="muted">up to {most.toLocaleString('en')} a bar</span>}
        {violations > 0 && (
          <a class="alarm" href={here({ cause: VIOLATION })}>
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
                  class={part.cause === VIOLATION ? 'violation' : undefined}
                  style={{ height: `${(100 * part.count) / most}%`, background: colourOf(part.cause) }}
                />
              ))}
            </a>
          );
        })}
      </nav>
      <div class="ticks">
        {Array.from({ length: TICKS }, (_, index) => (
          <span key={index}>{tick(start + (length * index) / (TICKS - 1))}</span>
        ))}
      </div>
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
