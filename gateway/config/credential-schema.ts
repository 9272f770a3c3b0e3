import { z } from 'zod';
import { headerName, TRANSPORT_HEADERS, text } from './fields.ts';
import type { CredentialSettings } from './settings.ts';

export const credential = z
  .strictObject({
    file: text,
    header: headerName(TRANSPORT_HEADERS).default('authorization'),
    template: text.default('Bearer {secret}'),
  })
  .describe('A secret for each tenant.');

export function credentialSettings(
  { file, header, template }: z.output<typeof credential>,
  locate: (path: string) => string,
): CredentialSettings {
  return { header: header.toLowerCase(), template, source: { file: locate(file) } };
}
