import type { ServerSettings, TokenExchangeSettings } from '../config/settings.ts';
import { type Bearing, bearsCredentials, confirmUnsent, secretOwner, withSecret } from '../core/credential.ts';
import { allowed } from '../core/denial.ts';
import type { Permit } from '../core/permit.ts';
import type { Identity } from './principals.ts';
import { SecretFiles } from './secret-files.ts';
import { TokenExchange } from './token-exchange.ts';

/** One server's `upstream.credential`. */
export interface Secrets {
  /** They come by exchange, so only a caller with a token can have one. */
  readonly needToken: boolean;
  /** The secret to send with a permit, or none for a public route. Otherwise it throws a denial. */
  for(permit: Permit, caller: Identity): Promise<string | undefined>;
}

type Source = (permit: Permit, caller: Identity) => Promise<string>;

/**
 * Nothing if the upstream has no `credential`. No file is read and no provider asked yet.
 * An operator's command that asks on behalf of one stream names it as `holder`.
 */
export function openSecrets({ upstream, limits }: ServerSettings, holder?: Bearing['principal']): Secrets | undefined {
  const { credential } = upstream;
  if (!credential) return undefined;
  const { source } = credential;
  const needToken = 'tokenUrl' in source;
  const find = needToken ? byExchange(source, limits.upstreamTimeoutMs) : fromFiles(new SecretFiles(source), holder);
  return {
    needToken,
    async for(permit, caller) {
      if (!bearsCredentials(permit)) return undefined;
      const secret = await find(permit, caller);
      // A dry run has no transport, and must come to the denial that sending would.
      if ('url' in upstream) withSecret({}, permit, credential, secret);
      return secret;
    },
  };
}

function fromFiles(files: SecretFiles, holder: Bearing['principal'] | undefined): Source {
  return ({ principal, decision }) =>
    files.secretOf(allowed(secretOwner({ principal: holder ?? principal, decision })));
}

function byExchange(settings: TokenExchangeSettings, upstreamTimeoutMs: number): Source {
  const exchange = new TokenExchange(settings, upstreamTimeoutMs);
  return async (permit, { token, caller, principal }) => {
    if (token === undefined || !caller) throw new Error('a caller with no token has nothing to exchange');
    const found = exchange.secretFor(token, caller.expiresAt);
    if (typeof found === 'string') return found;
    const secret = await found;
    confirmUnsent(permit, await principal());
    return secret;
  };
}
