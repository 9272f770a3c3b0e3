import { InputError } from '../config/input-error.ts';
import type { Report } from '../config/settings.ts';
import { type KeySet, USABLE_KEYS } from './key-set.ts';
import type { KeySource } from './key-source.ts';

/** The time, as a dependency that a test can replace. */
export interface Clock {
  /** Milliseconds since the epoch. */
  now(): number;
  /** Runs a task once, unless the function returned is called first. Setting the date does not move it. */
  after(ms: number, task: () => unknown): () => void;
}

export const SYSTEM_CLOCK: Clock = {
  now: Date.now,
  after(ms, task) {
    const timer = setTimeout(task, ms).unref();
    return () => clearTimeout(timer);
  },
};

/** `refreshMs` is the time between loads; `cooldownMs` the least time between two that tokens bring about. */
const REMOTE_PACE = { refreshMs: 300_000, cooldownMs: 5000 };
const FILE_PACE = { refreshMs: 1000, cooldownMs: 100 };
const FIRST_RETRY_MS = 1000;
const LONGEST_RETRY_MS = 10_000;
const LOAD_TIMEOUT_MS = 5000;
const START_WAIT_MS = 1000;
/** How long keys outlive the last load that confirmed them. */
const LAST_GOOD_MS = 3_600_000;

/** One issuer's keys, kept current in the background whether or not requests arrive. */
export class IssuerKeys {
  readonly #pace: typeof REMOTE_PACE;
  #keys: KeySet | undefined;
  #failure: string | undefined;
  #retryMs = FIRST_RETRY_MS;
  #loading: Promise<void> | undefined;
  #isCoolingDown = false;
  #isClosed = false;
  #abortLoad = () => {};
  #cancelNextLoad = () => {};
  #cancelExpiry = () => {};

  constructor(
    private readonly issuer: string,
    private readonly source: KeySource,
    private readonly report: Report,
    private readonly clock: Clock,
  ) {
    this.#pace = source.isRemote ? REMOTE_PACE : FILE_PACE;
  }

  /** Never an empty set. It stays the same object for as long as the keys stay the same. */
  get current(): KeySet | undefined {
    return this.#keys;
  }

  /** Why there are no keys, while there are none. */
  get problem(): string {
    return `no keys for the issuer ${this.issuer}: ${this.#failure ?? `${this.source.location} has not answered yet`}`;
  }

  /** Why the keys could not be confirmed, while the last good ones still serve. */
  get warning(): string | undefined {
    if (!this.#keys || this.#failure === undefined) return undefined;
    return `the last good keys of the issuer ${this.issuer} serve for an hour at most: ${this.#failure}`;
  }

  /** Throws an InputError for a bad file. A provider gets a moment to answer, and is then awaited in the background. */
  async start(): Promise<void> {
    if (this.source.isRemote) {
      await Promise.race([this.#load(), new Promise<void>((resolve) => this.clock.after(START_WAIT_MS, resolve))]);
      return;
    }
    const keys = await this.#read().catch((error: Error) => {
      throw error instanceof InputError ? error : badFile(error.message);
    });
    if (keys.size === 0) throw badFile(this.#holdsNoKey());
    this.#accept(keys);
  }

  /** Loads now because a token found no key, unless another token has just done so. Never rejects. */
  async refresh(): Promise<void> {
    if (!this.#loading && !this.#isCoolingDown) {
      this.#isCoolingDown = true;
      this.clock.after(this.#pace.cooldownMs, () => {
        this.#isCoolingDown = false;
      });
      this.#load();
    }
    await this.#loading;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#abortLoad();
    await this.#loading;
    this.#cancelNextLoad();
    this.#cancelExpiry();
  }

  async #load(): Promise<void> {
    if (this.#isClosed) return;
    this.#loading ??= this.#read()
      .then((keys) => this.#accept(keys))
      .catch((error: Error) => this.#fail(error.message))
      .finally(() => {
        this.#loading = undefined;
      });
    await this.#loading;
  }

  #read(): Promise<KeySet> {
    const attempt = new AbortController();
    this.#abortLoad = () => attempt.abort(new Error(`no answer within ${LOAD_TIMEOUT_MS / 1000} s`));
    const cancelTimeout = this.clock.after(LOAD_TIMEOUT_MS, this.#abortLoad);
    return this.source.load(attempt.signal).finally(cancelTimeout);
  }

  #accept(keys: KeySet): void {
    this.#cancelExpiry();
    if (keys.size === 0) {
      // A well-formed, empty set is no outage: the issuer has withdrawn every key.
      this.#keys = undefined;
      this.#fail(this.#holdsNoKey());
      return;
    }
    const previous = this.#keys;
    if (!previous?.equals(keys)) this.#keys = keys;
    if (this.#failure !== undefined || (previous && previous !== this.#keys)) {
      this.report('issuer keys loaded', { issuer: this.issuer, keys: keys.size });
    }
    this.#failure = undefined;
    this.#retryMs = FIRST_RETRY_MS;
    this.#cancelExpiry = this.clock.after(LAST_GOOD_MS, () => this.#expire());
    this.#loadAfter(this.#pace.refreshMs);
  }

  #fail(reason: string): void {
    if (this.#isClosed) return;
    if (reason !== this.#failure) {
      const effect = this.#keys ? 'the last good keys still serve' : 'its tokens get 503';
      this.report('issuer keys not loaded', { issuer: this.issuer, reason, effect });
    }
    this.#failure = reason;
    this.#loadAfter(Math.min(this.#retryMs, this.#pace.refreshMs));
    this.#retryMs = Math.min(this.#retryMs * 2, LONGEST_RETRY_MS);
  }

  #expire(): void {
    this.#keys = undefined;
    this.report('issuer keys expired', { issuer: this.issuer, reason: this.#failure, effect: 'its tokens get 503' });
  }

  #loadAfter(ms: number): void {
    this.#cancelNextLoad();
    this.#cancelNextLoad = this.clock.after(ms, () => this.#load());
  }

  #holdsNoKey(): string {
    return `${this.source.location} holds no public signing key (${USABLE_KEYS})`;
  }
}

function badFile(reason: string): InputError {
  return new InputError(`${reason}. Save the issuer's public JWK Set there, or change "jwks".`);
}
