import type { ComponentChildren } from 'preact';
import type { Listed } from '../../api.ts';
import type { Loaded } from '../client.ts';
import { visible } from './text.tsx';

interface AwaitProps<T> {
  readonly loaded: Loaded<T>;
  readonly waiting?: string;
  readonly children: (data: T) => ComponentChildren;
}

/** Shows what was loaded, or why there is nothing to show. */
export function Await<T>({ loaded, waiting = 'Loading…', children }: AwaitProps<T>) {
  if (loaded.error !== undefined) return <Problem message={loaded.error} />;
  if (loaded.data === undefined) return <p class="loading">{waiting}</p>;
  return <>{children(loaded.data)}</>;
}

export function Problem({ message }: { message: string }) {
  return (
    <p class="problem" role="alert">
      {visible(message)}
    </p>
  );
}

export function Empty({ title, children }: { title: string; children: ComponentChildren }) {
  return (
    <div class="empty">
      <h3>{title}</h3>
      <p>{children}</p>
    </div>
  );
}

/** Says that a list was cut, if it was. */
export function More({ of: { items, total }, children }: { of: Listed<unknown>; children?: ComponentChildren }) {
  if (items.length === total) return null;
  return (
    <p class="note">
      The first {items.length} of {total.toLocaleString('en')}. {children}
    </p>
  );
}
