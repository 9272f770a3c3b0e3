import { spelled } from './text.tsx';

interface ChoiceProps {
  readonly label: string;
  /** What it means to choose nothing. Without it, something must be chosen. */
  readonly none?: string;
  readonly options: readonly string[];
  readonly value: string | undefined;
  readonly onChange: (value: string | undefined) => void;
}

/** A labelled select. It goes by position, since any text, the empty one too, can be an option. */
export function Choice({ label, none, options, value, onChange }: ChoiceProps) {
  const all = [...(none ? [undefined] : []), ...options];
  if (!all.includes(value)) all.push(value);
  return (
    <label class="choice">
      <span>{label}</span>
      <select
        aria-label={label}
        value={String(all.indexOf(value))}
        onChange={(event) => onChange(all[event.currentTarget.selectedIndex])}
      >
        {all.map((option, index) => (
          <option key={index} value={String(index)}>
            {option === undefined ? none : spelled(option)}
          </option>
        ))}
      </select>
    </label>
  );
}
