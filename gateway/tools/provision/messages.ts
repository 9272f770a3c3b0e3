import { z } from 'zod';

export const LIMITS = {
  bodyBytes: 2 ** 20,
  /** In one list of a request, and in a binding that a request adds to. */
  names: 10_000,
  nameLength: 512,
  defaultPage: 100,
  page: 1000,
  /** A page ends early once its names are this long. */
  pageCharacters: 2 ** 22,
  openRequests: 1000,
};

const names = z.array(z.string().max(LIMITS.nameLength)).max(LIMITS.names);
const GRANTS = 'Each NAME or NAME=CAPABILITY, where a capability is read (the default), write or admin.';

export const enrolmentBody = z.strictObject({
  streams: names.min(1).describe(GRANTS),
  tenant: z.string().nullish().describe('The label of its ledger rows. Default: the subject.'),
  expires: z.string().nullish().describe('A date, a time with its zone, or a duration such as 30d. Default: never.'),
  redirect_uri: z.string().nullish().describe('Recorded only.'),
});

export const amendmentBody = z
  .strictObject({
    grant: names.optional().describe(GRANTS),
    ungrant: names.optional().describe('Names, with no capability.'),
  })
  .refine(({ grant, ungrant }) => grant ?? ungrant, 'give "grant", "ungrant" or both')
  .meta({ minProperties: 1 });

const issuer = z.string().optional();

export const subjectQuery = z.strictObject({
  issuer: issuer.describe('As configured, or "local". Required once there are several.'),
});

export const listQuery = z.strictObject({
  issuer: issuer.describe("Only this issuer's subjects."),
  limit: z.coerce.number().int().min(1).max(LIMITS.page).default(LIMITS.defaultPage).describe('The most on a page.'),
  cursor: z.base64url().optional().describe('The "next" of the page before.'),
});

export const bindingBody = z.object({
  issuer: z.string(),
  subject: z.string(),
  tenant: z.string().optional(),
  streams: z.array(z.string()).describe('Sorted, each NAME=CAPABILITY.'),
  expires: z.string().meta({ format: 'date-time' }).optional(),
  redirect_uri: z.string().optional(),
  actor: z.string().describe('Who wrote its latest row.'),
  at: z.string().meta({ format: 'date-time' }).describe('When.'),
  etag: z.string().describe('As in the ETag header.'),
  warnings: z
    .array(z.string())
    .optional()
    .describe('Why calls may be denied as slice-not-sendable, or a name is still held. Absent in a list.'),
});

export const pageBody = z.object({
  bindings: z.array(bindingBody),
  next: z.string().nullable().describe('The cursor of the next page, or null on the last.'),
});

export const problemBody = z.object({
  type: z.string(),
  title: z.string(),
  status: z.int().min(400).max(599),
  detail: z.string().describe('What is wrong, and what to do.'),
});
