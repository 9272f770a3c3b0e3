import { dirname, resolve } from 'node:path';
import { z } from 'zod';
import { InputError } from './input-error.ts';
import { problemsError } from './problems.ts';
import { provisionSchema, SECRET } from './provision-schema.ts';
import type { Address, Settings } from './settings.ts';
import { address, parseAddress } from './settings-schema.ts';
import { openYamlFile } from './yaml-file.ts';
import type { Environment } from './yaml-values.ts';

/** Kept apart from {@link Settings}, so that no other process holds these secrets. */
export interface ProvisionSettings {
  readonly listen: Address;
  readonly tls: Settings['tls'];
  readonly keys: readonly { readonly name: string; readonly secret: string; readonly within: readonly string[] }[];
}

const schema = z.object({ provision: provisionSchema(address, SECRET).optional() });

/** Reads the `provision` block of the file that `settings` came from, this time with its secrets. */
export function loadProvision({ file, tls }: Settings, environment: Environment = process.env): ProvisionSettings {
  const { data, lineOf } = openYamlFile(file, schema, environment);
  const written = data.provision;
  if (!written) throw new InputError(`${file} has no "provision" block. Add one: see docs/bindings.md.`);
  const keys = Object.entries(written.keys).map(([name, key]) => ({ name, ...key }));
  for (const key of keys) {
    const first = keys.find(({ secret }) => secret === key.secret);
    if (first === key) continue;
    const path = ['provision', 'keys', key.name, 'secret'];
    const message = `it is also the secret of ${first?.name}: give each key its own`;
    throw problemsError(file, [{ line: lineOf(path), path, message }]);
  }
  const locate = (path: string) => resolve(dirname(file), path);
  return {
    listen: parseAddress(written.listen) as Address,
    tls: written.tls ? { cert: locate(written.tls.cert), key: locate(written.tls.key) } : tls,
    keys,
  };
}
