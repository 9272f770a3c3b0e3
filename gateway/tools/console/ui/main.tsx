import { render } from 'preact';
import { App } from './app.tsx';
import { takeKey } from './client.ts';

takeKey();
// A new URL pasted into this tab differs only in its fragment, which by itself loads nothing.
addEventListener('hashchange', () => takeKey() && location.reload());
render(<App />, document.body);
