import { useEffect, useLayoutEffect, useState } from 'preact/hooks';
import { AccessPage } from './access/page.tsx';
import { hasKey, LOCKED_EVENT, useAnswer } from './client.ts';
import { DenialsPage } from './denials/page.tsx';
import { useShortcuts } from './keyboard.ts';
import { Empty } from './parts/layout.tsx';
import { go, linkTo, usePlace } from './place.ts';
import { PolicyPage } from './policy/page.tsx';
import { TryPage } from './try/page.tsx';

const PAGES = [
  { name: 'denials', title: 'Denials', Page: DenialsPage },
  { name: 'access', title: 'Access', Page: AccessPage },
  { name: 'policy', title: 'Policy', Page: PolicyPage },
  { name: 'try', title: 'Try a call', Page: TryPage },
] as const;
const NEXT_THEME: Readonly<Record<string, string>> = { system: 'dark', dark: 'light', light: 'system' };

export function App() {
  const [locked, setLocked] = useState(!hasKey());
  useEffect(() => addEventListener(LOCKED_EVENT, () => setLocked(true)), []);
  return locked ? <Locked /> : <Pages />;
}

function Pages() {
  const { page, query } = usePlace();
  const current = PAGES.find(({ name }) => name === page) ?? PAGES[0];
  const site = useAnswer('site').data;
  useEffect(() => {
    document.title = `${current.title} · rowfence`;
  }, [current]);
  useShortcuts({
    ...Object.fromEntries(PAGES.map(({ name }, index) => [index + 1, () => go(name)])),
    '/': () => document.querySelector<HTMLElement>('main :is(input, select)')?.focus(),
  });
  return (
    <>
      <header class="top">
        <Brand />
        <nav aria-label="Pages">
          {PAGES.map(({ name, title }, index) => (
            <a
              key={name}
              href={linkTo(name)}
              aria-current={name === current.name ? 'page' : undefined}
              title={`Press ${index + 1}`}
            >
              {title}
            </a>
          ))}
        </nav>
        <span class="site" title={site && `Upstream: ${site.upstream}\nState: ${site.store}`}>
          {site?.resource}
        </span>
        <ThemeButton />
      </header>
      <main>
        <current.Page query={query} />
      </main>
    </>
  );
}

function Locked() {
  return (
    <main class="locked">
      <Brand />
      <div class="card">
        <Empty title="This tab has no valid key">
          Open the whole URL that <code>rowfence console</code> printed. It ends in <code>#key=…</code>, and changes
          each time the console starts.
        </Empty>
      </div>
    </main>
  );
}

function Brand() {
  return (
    <span class="brand">
      <img src="/icon.svg" alt="" width={20} height={20} />
      rowfence
    </span>
  );
}

function ThemeButton() {
  const [theme, setTheme] = useState(localStorage.getItem('theme') ?? 'system');
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = theme;
    localStorage.setItem('theme', theme);
  }, [theme]);
  return (
    <button type="button" class="quiet" onClick={() => setTheme(NEXT_THEME[theme] ?? 'system')}>
      Theme: {theme}
    </button>
  );
}
