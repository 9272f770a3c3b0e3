export const TOOLS = {
  rows: { classes: ['stream-state'], routes: ['GET /rows', 'POST /rows'] },
  cost: { classes: ['cost'], routes: ['GET /cost'] },
};
const BINDINGS = [
  { subject: 'acme', streams: ['alpha'] },
  { subject: 'other', streams: ['beta'] },
  { subject: 'root', streams: ['*'] },
];

/** A rig's options for tests of how a gateway runs: two tools and three tenants, with whatever is given. */
export function threeTenants({ policy = {}, bindings = [] } = {}) {
  return { policy: { tools: TOOLS, ...policy }, bindings: [...BINDINGS, ...bindings] };
}
