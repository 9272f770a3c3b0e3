import { useLayoutEffect, useState } from 'preact/hooks';

const NEXT: Readonly<Record<string, string>> = { system: 'dark', dark: 'light', light: 'system' };

export function ThemeButton() {
  const [theme, setTheme] = useState(localStorage.getItem('theme') ?? 'system');
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = theme;
    localStorage.setItem('theme', theme);
  }, [theme]);
  return (
    <button type="button" class="quiet" onClick={() => setTheme(NEXT[theme] ?? 'system')}>
      Theme: {theme}
    </button>
  );
}
