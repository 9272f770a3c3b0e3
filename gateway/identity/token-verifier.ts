import { LRUCache } from 'lru-cache';
import type { IssuerSettings, Report, Settings } from '../config/settings.ts';
import type { Caller } from '../core/access/principal.ts';
import { Denial } from '../core/denial.ts';
import { readCaller } from './claims.ts';
import { type Clock, IssuerKeys, SYSTEM_CLOCK } from './issuer-keys.ts';
import type { KeySet } from './key-set.ts';
import { keySourceOf } from './key-source.ts';
import { anyOf, rejection, shown } from './rejection.ts';
import { decodeToken, type UnverifiedToken } from './unverified-token.ts';

const CACHE_ENTRIES = 50_000;
const CACHE_BYTES = 64 * 1024 * 1024;

/** The token's issuer is trusted but has no keys just now, so the token is neither good nor bad. */
export class KeysUnavailable {
  /** For the operator, not the caller. */
  readonly reason: string;

  constructor(reason: string) {
    this.reason = reason;
  }
}

interface Issuer {
  readonly settings: IssuerSettings;
  readonly keys: IssuerKeys;
}

interface Verified {
  readonly caller: Caller;
  readonly keys: IssuerKeys;
  readonly checkedWith: KeySet;
  /** The resources of the servers that it is meant for, if it names any. */
  readonly resources: readonly string[];
}

/** Turns a bearer token into a caller. */
export class TokenVerifier {
  readonly #issuers = new Map<unknown, Issuer>();
  readonly #resources: readonly string[];
  readonly #verified = new LRUCache<string, Verified>({
    max: CACHE_ENTRIES,
    maxSize: CACHE_BYTES,
    sizeCalculation: approximateBytes,
  });

  private constructor(
    settings: Settings,
    report: Report,
    private readonly clock: Clock,
  ) {
    this.#resources = settings.servers.map(({ resource }) => resource);
    for (const issuer of settings.issuers) {
      const keys = new IssuerKeys(issuer.issuer, keySourceOf(issuer, settings), report, clock);
      this.#issuers.set(issuer.issuer, { settings: issuer, keys });
    }
  }

  /** Throws an InputError for a bad key file. A provider that is down delays it by a second at most. */
  static async open(settings: Settings, report: Report, clock = SYSTEM_CLOCK): Promise<TokenVerifier> {
    const verifier = new TokenVerifier(settings, report, clock);
    const starts = await Promise.allSettled(verifier.#allKeys().map((keys) => keys.start()));
    const failed = starts.find((start) => start.status === 'rejected');
    if (!failed) return verifier;
    await verifier.close();
    throw failed.reason;
  }

  /**
   * Never rejects. A token gives the same object each time, for as long as it stays cached. One that names another
   * server's resource, and not this one, is refused here whatever its issuer's audience is.
   */
  async verify(text: string, resource = this.#resources[0]): Promise<Caller | Denial | KeysUnavailable> {
    const verified = this.#cached(text) ?? (await this.#check(text));
    if (!('caller' in verified)) return verified;
    const { caller, resources } = verified;
    const isMeant = resources.length === 0 || resources.includes(resource as string);
    return isMeant ? caller : rejection('audience', anyOf([resource]), shown(resources));
  }

  #cached(text: string): Verified | undefined {
    const cached = this.#verified.get(text);
    if (!cached) return undefined;
    // Any change to the key set has the token checked afresh, in case its key was the one withdrawn.
    if (cached.checkedWith === cached.keys.current && this.clock.now() < cached.caller.expiresAt) return cached;
    this.#verified.delete(text);
    return undefined;
  }

  async #check(text: string): Promise<Verified | Denial | KeysUnavailable> {
    const token = decodeToken(text);
    if (token instanceof Denial) return token;
    const issuer = this.#issuers.get(token.claims.iss);
    if (!issuer) return rejection('issuer', anyOf(this.#issuers.keys()), shown(token.claims.iss));
    const checkedWith = await checkSignature(token, issuer.keys);
    if (checkedWith instanceof Denial || checkedWith instanceof KeysUnavailable) return checkedWith;
    const caller = readCaller(token.claims, issuer.settings, this.clock.now());
    if (caller instanceof Denial) return caller;
    const resources = this.#resources.filter((each) => [token.claims.aud].flat().includes(each));
    const verified = { caller, keys: issuer.keys, checkedWith, resources };
    this.#verified.set(text, verified);
    return verified;
  }

  /** Names the issuers that have no keys. It clears by itself once they have. */
  problem(): string | undefined {
    const without = this.#allKeys().filter((keys) => !keys.current);
    return without.length > 0 ? without.map((keys) => keys.problem).join('; ') : undefined;
  }

  /** Names the issuers whose keys still serve, but could not be loaded again. */
  warning(): string | undefined {
    const warnings = this.#allKeys().flatMap((keys) => keys.warning ?? []);
    return warnings.length > 0 ? warnings.join('; ') : undefined;
  }

  /** Whether the tokens of any issuer can be checked. */
  hasKeys(): boolean {
    return this.#allKeys().some((keys) => keys.current);
  }

  async close(): Promise<void> {
    await Promise.all(this.#allKeys().map((keys) => keys.close()));
  }

  #allKeys(): IssuerKeys[] {
    return Array.from(this.#issuers.values(), ({ keys }) => keys);
  }
}

/** Gives the key set that vouches for a token. One that it cannot vouch for may mean that the keys were rotated. */
async function checkSignature(token: UnverifiedToken, keys: IssuerKeys): Promise<KeySet | Denial | KeysUnavailable> {
  const known = keys.current;
  const refusal = await known?.check(token);
  if (known && !refusal) return known;

  await keys.refresh();
  const latest = keys.current;
  if (!latest) return new KeysUnavailable(keys.problem);
  if (refusal && latest === known) return refusal;
  return (await latest.check(token)) ?? latest;
}

function approximateBytes({ caller }: Verified, token: string): number {
  const objects = 300 + 40 * caller.classes.length;
  return token.length + JSON.stringify(caller).length + objects;
}
