import { SignJWT } from 'jose';
import { trialSigningKey } from '../config/keys.ts';
import { LOCAL_ISSUER, type ServerSettings } from '../config/settings.ts';

export interface TrialToken {
  readonly subject: string;
  readonly classes: readonly string[];
  readonly ttlSeconds: number;
  readonly scopePrefix?: string | undefined;
  readonly actor?: string | undefined;
}

/** Signs a token that only a gateway with `local: true` and the same state folder accepts. */
export async function mintTrialToken(settings: ServerSettings, token: TrialToken): Promise<string> {
  const { kid, key } = await trialSigningKey(settings);
  const now = Date.now() / 1000;
  return new SignJWT({
    scope: token.classes.join(' '),
    scope_prefix: token.scopePrefix,
    act: token.actor === undefined ? undefined : { sub: token.actor },
  })
    .setProtectedHeader({ alg: 'EdDSA', typ: 'at+jwt', kid })
    .setIssuer(LOCAL_ISSUER)
    .setSubject(token.subject)
    .setAudience(settings.resource)
    .setIssuedAt(Math.floor(now))
    .setExpirationTime(Math.ceil(now) + token.ttlSeconds)
    .sign(key);
}
