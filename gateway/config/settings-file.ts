import { dirname, resolve } from 'node:path';
import type { z } from 'zod';
import { listOf } from './fields.ts';
import { type Address, type IssuerSettings, type Limits, LOCAL_ISSUER, type Settings } from './settings.ts';
import { type IssuerFile, looksLikeUrl, parseAddress, settingsSchema } from './settings-schema.ts';
import { openYamlFile } from './yaml-file.ts';
import type { Environment } from './yaml-values.ts';

type Locate = (path: string) => string;

/** Reads `rowfence.yaml`. It opens none of the files that it names. */
export function loadSettings(file: string, environment: Environment = process.env): Settings {
  const ifMissing = 'Name it with --config, or start with "rowfence init".';
  const written = openYamlFile(file, settingsSchema, environment, ifMissing).data;
  const { upstream, store, keys, limits } = written;
  const locate: Locate = (path) => resolve(dirname(file), path);
  return {
    file: resolve(file),
    listen: parseAddress(written.listen) as Address,
    admin: written.admin === undefined ? undefined : parseAddress(written.admin),
    tls: written.tls && { cert: locate(written.tls.cert), key: locate(written.tls.key) },
    resource: written.resource,
    policy: locate(written.policy),
    state: locate(written.state),
    upstream: {
      url: new URL(upstream.url).origin,
      headers: Object.fromEntries(Object.entries(upstream.headers).map(([name, value]) => [name.toLowerCase(), value])),
      tls: Object.fromEntries(Object.entries(upstream.tls).map(([name, path]) => [name, locate(path)])),
    },
    issuers: written.issuers.map((entry) => issuerSettings(entry, written.resource, locate)),
    origins: written.origins.map((origin) => new URL(origin).origin),
    forwardHeaders: written.forward_headers.map((name) => name.toLowerCase()),
    store: store && { url: store.url, maxStaleMs: store.max_stale_ms },
    keys: { trusted: keys.trusted?.map(locate), seal: keys.seal },
    shutdownGraceMs: written.shutdown_grace_ms,
    limits: limitsOf(limits),
  };
}

/** For the commands that judge a policy without the settings. */
export const DEFAULT_LIMITS = limitsOf(settingsSchema.shape.limits.parse(undefined));

function limitsOf(limits: z.output<typeof settingsSchema>['limits']): Limits {
  return {
    requestBytes: limits.request_bytes,
    responseBytes: limits.response_bytes,
    bufferedBytes: limits.buffered_bytes,
    depth: limits.depth,
    upstreamTimeoutMs: limits.upstream_timeout_ms,
    requestTimeoutMs: limits.request_timeout_ms,
  };
}

/** Only `local: true` gets past the validator without `issuer` and `subject_claim`. */
function issuerSettings(entry: IssuerFile, resource: string, locate: Locate): IssuerSettings {
  return {
    issuer: entry.issuer ?? LOCAL_ISSUER,
    keys: keySource(entry, locate),
    subjectClaim: listOf(entry.subject_claim ?? 'sub'),
    audience: entry.audience === false ? false : listOf(entry.audience ?? resource),
    classesClaim: entry.classes_claim,
    classPrefix: entry.class_prefix ?? '',
    require: new Map(Object.entries(entry.require ?? {}).map(([claim, values]) => [claim, listOf(values)])),
  };
}

function keySource({ local, jwks }: IssuerFile, locate: Locate): IssuerSettings['keys'] {
  if (local) return { from: 'local' };
  if (jwks === undefined) return { from: 'discovery' };
  return looksLikeUrl(jwks) ? { from: 'url', url: jwks } : { from: 'file', path: locate(jwks) };
}
