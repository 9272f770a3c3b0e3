import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { TokenVerifier } from '../../gateway/identity/token-verifier.ts';
import { startIssuer } from '../support/issuer.ts';
import { RESOURCE } from '../support/site.ts';

/** A clock that moves only when told to, and waits for each task that falls due. */
export class ManualClock {
  #now = Date.now();
  #timers = new Set();

  now() {
    return this.#now;
  }

  after(ms, task) {
    const timer = { at: this.#now + ms, task };
    this.#timers.add(timer);
    return () => this.#timers.delete(timer);
  }

  async advance(ms) {
    const end = this.#now + ms;
    for (;;) {
      const [next] = [...this.#timers].filter(({ at }) => at <= end).sort((one, other) => one.at - other.at);
      if (!next) break;
      this.#timers.delete(next);
      this.#now = next.at;
      await next.task();
    }
    this.#now = end;
  }
}

export function issuerSettings(overrides = {}) {
  return {
    issuer: 'https://login.example.com/',
    keys: { from: 'discovery' },
    subjectClaim: ['sub'],
    audience: [RESOURCE],
    classesClaim: undefined,
    classPrefix: '',
    require: new Map(),
    ...overrides,
  };
}

/** A loopback issuer that ends with the test. */
export async function testIssuer(options) {
  const issuer = await startIssuer(options);
  onTestFinished(issuer.close);
  return issuer;
}

/** A folder that ends with the test. */
export function testFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'rowfence-test-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

/** A verifier that ends with the test, for these overrides of {@link issuerSettings}. */
export async function openVerifier(issuers, clock = new ManualClock()) {
  const reports = [];
  const settings = { file: 'rowfence.yaml', servers: [], issuers: issuers.map(issuerSettings) };
  const verifier = await TokenVerifier.open(settings, (msg, fields) => reports.push({ msg, ...fields }), clock);
  onTestFinished(() => verifier.close());
  return { verifier, clock, reports };
}

/** What a token that fails this check gives, for `toMatchObject`. */
export function failed(check, detail = {}) {
  return { cause: 'token-invalid', detail: { check, ...detail } };
}

export const ACME = { subject: 'acme' };
