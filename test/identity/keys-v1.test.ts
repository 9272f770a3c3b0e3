import { createPublicKey } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { sealSecret, signingKey, trialVerifyingKey, trustedKeys } from '../../gateway/config/keys.ts';
import { Seals } from '../../gateway/identity/seals.ts';
import { TokenVerifier } from '../../gateway/identity/token-verifier.ts';
import { mintTrialToken } from '../../gateway/identity/trial-token.ts';
import { RESOURCE, ROOT } from '../support/site.ts';
import { ACME, issuerSettings } from './harness.ts';

const settings = {
  state: join(ROOT, 'fixtures/formats/keys-v1'),
  resource: RESOURCE,
  servers: [{ resource: RESOURCE }],
  keys: {},
  issuers: [issuerSettings({ issuer: 'local', keys: { from: 'local' } })],
};

test('the signing key of format 1 keeps its id, and is the only one trusted for bindings', async () => {
  const signing = await signingKey(settings);
  const trusted = await trustedKeys(settings);
  expect(signing.kid).toBe('_USVqhYYnwvSSxCXYnJGm-PVRgeJSBvY67b5yJayQS8');
  expect(trusted.map(({ kid }) => kid)).toEqual([signing.kid]);
  expect(trusted[0].key.equals(createPublicKey(signing.key))).toBe(true);
});

test('the trial keys of format 1 mint and verify a token', async () => {
  expect((await trialVerifyingKey(settings)).kid).toBe('55CLJ6KnWq01SofT9ImoPiiPzUVkXEBPdQnJdoDecJ4');
  const verifier = await TokenVerifier.open(settings, () => {});
  onTestFinished(() => verifier.close());
  const token = await mintTrialToken(settings, { subject: 'acme', classes: ['cost'], ttlSeconds: 60 });
  expect(await verifier.verify(token)).toMatchObject(ACME);
});

test.each(JSON.parse(readFileSync(join(settings.state, 'seals.json'), 'utf8')))(
  'a $kind seal of format 1 opens, and is made the same way today',
  ({ kind, owner, content, sealed }) => {
    const seals = new Seals(sealSecret(settings));
    expect(seals.open(kind, owner, sealed)).toEqual(content);
    expect(seals.seal(kind, owner, content)).toBe(sealed);
  },
);
