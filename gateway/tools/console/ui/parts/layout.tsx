import type { ComponentChildren } from 'preact';
import { Fragment } from 'preact';
import { useLayoutEffect, useState } from 'preact/hooks';

interface Titled {
  readonly title: string;
  readonly about?: ComponentChildren;
  readonly children?: ComponentChildren;
}

export function PageHead({ title, about, children }: Titled) {
  return (
    <div class="page-head">
      <div>
        <h1>{title}</h1>
        <p>{about}</p>
      </div>
      {children}
    </div>
  );
}

export function Card({ title, about, children }: Titled) {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        <span class="muted">{about}</span>
      </header>
      {children}
    </section>
  );
}

/** A table whose `children` are its rows. */
export function Table({ headings, children }: { headings: readonly string[]; children: ComponentChildren }) {
  const cells = headings.map((heading) => <th key={heading}>{heading}</th>);
  return (
    <table>
      <thead>
        <tr>{cells}</tr>
      </thead>
      <tbody>{children}</tbody>
    </table>
  );
}

/** Labelled values, less those that are absent. */
export function Facts({ facts }: { facts: readonly (readonly [label: string, value: ComponentChildren])[] }) {
  return (
    <dl class="facts">
      {facts.map(
        ([label, value]) =>
          value && (
            <Fragment key={label}>
              <dt>{label}</dt>
              <dd>{value}</dd>
            </Fragment>
          ),
      )}
    </dl>
  );
}

interface LookupProps {
  readonly label: string;
  readonly value: string | undefined;
  readonly onAsk: (text: string | undefined) => void;
}

/** A page's main question. */
export function Lookup({ label, value = '', onAsk }: LookupProps) {
  const [text, setText] = useState(value);
  useLayoutEffect(() => setText(value), [value]);
  return (
    <form
      class="lookup"
      onSubmit={(event) => {
        event.preventDefault();
        onAsk(text.trim() || undefined);
      }}
    >
      <input
        type="text"
        aria-label={label}
        placeholder={label}
        value={text}
        spellcheck={false}
        onInput={(event) => setText(event.currentTarget.value)}
      />
      <button type="submit" class="primary">
        Look up
      </button>
    </form>
  );
}
