import type { TargetedKeyboardEvent } from 'preact';
import { useLayoutEffect } from 'preact/hooks';

const STEPS: Readonly<Record<string, number>> = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 };

/** Runs an action on its key, unless the key is being typed into a field. */
export function useShortcuts(actions: Readonly<Record<string, () => void>>): void {
  useLayoutEffect(() => {
    const onKey = (event: KeyboardEvent) => {
      const typing = event.key !== 'Escape' && (event.target as Element).matches('input, textarea, select');
      const action = actions[event.key];
      if (!action || typing || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      action();
    };
    addEventListener('keydown', onKey);
    return () => removeEventListener('keydown', onKey);
  });
}

/** For a list that Tab passes in one step: the arrow keys move among its items, which carry `data-item`. */
export function onArrowKey(event: TargetedKeyboardEvent<Element>): void {
  const step = STEPS[event.key];
  if (!step || event.altKey || event.metaKey) return;
  const items = [...event.currentTarget.querySelectorAll<HTMLElement>('[data-item]')];
  event.preventDefault();
  items[items.indexOf(event.target as HTMLElement) + step]?.focus();
}

/** The attributes of such an item. */
export function item(isFirst: boolean) {
  return { 'data-item': true, tabIndex: isFirst ? 0 : -1 };
}
