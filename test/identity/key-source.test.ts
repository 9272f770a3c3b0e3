import { expect, test } from 'vitest';
import { keySourceOf } from '../../gateway/identity/key-source.ts';
import { issuerSettings } from './harness.ts';

test.each([
  [{ issuer: 'http://login.example.com/' }],
  [{ issuer: 'not-a-url' }],
  [{ keys: { from: 'url', url: 'http://login.example.com/keys' } }],
])('%j is refused before anything is fetched', (issuer) => {
  expect(() => keySourceOf(issuerSettings(issuer), { file: 'rowfence.yaml' })).toThrow(
    /^rowfence.yaml: keys cannot be fetched safely from .* Use an https URL/,
  );
});
