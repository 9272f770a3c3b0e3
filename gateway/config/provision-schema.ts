import { z } from 'zod';
import { EVERYTHING, isName } from '../core/access/names.ts';
import { checkedText, text } from './fields.ts';

/** As every command but `provision` reads a secret: its variable is not filled in, and so need not be set. */
export const WITHHELD_SECRET = z.string().meta({ writeOnly: true });

export const SECRET = z
  .string()
  .min(32, 'must be at least 32 characters: make one with "openssl rand -base64 32"')
  .regex(/^[\x21-\x7e]*$/, 'must be printable ASCII with no space: look for a line end after it');

const keyName = z
  .string()
  .regex(/^[\w.@:+-]{1,64}$/, "a key's name is its rows' actor: use at most 64 letters, digits and -_.@:+");

const name = checkedText((value) =>
  value === EVERYTHING || isName(value) ? undefined : 'must be a branch such as customers/, a stream, or "*"',
);

/** The `provision` block of `rowfence.yaml`. */
export function provisionSchema(address: z.ZodString, secret: z.ZodString) {
  const key = z.strictObject({
    secret: secret.describe('The bearer token, of 32 characters or more. Only "rowfence provision" reads it.'),
    within: z.array(name).min(1).describe('The key grants only names that these cover.'),
  });
  return z
    .strictObject({
      listen: address.default('127.0.0.1:8081').describe('HOST:PORT for the API.'),
      tls: z.strictObject({ cert: text, key: text }).optional().describe('PEM files. Default: those of "tls".'),
      keys: z
        .record(keyName, key)
        .refine((keys) => Object.keys(keys).length > 0, 'must not be empty')
        .describe('Who may call it, by the name that their rows get as actor.'),
    })
    .describe('The API of "rowfence provision".');
}
