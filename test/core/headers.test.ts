import { expect, test } from 'vitest';
import { HeaderAllowlist } from '../../gateway/core/headers.ts';

test.each(['mcp-session-id', 'mcp-session_id', 'x-tenant', 'x_tenant', 'mcp-tenant'])(
  '%s is set by the gateway alone, even where the allowlist covers it',
  (name) => {
    const allowlist = new HeaderAllowlist(['x-tenant', 'x_tenant', 'x-other']);
    for (const way of ['request', 'response', 'passthrough-request']) {
      const picked = allowlist.pick(way, { [name]: 'beta', 'x-other': '1' }, new Set(['x-tenant', 'mcp-tenant']));
      expect(picked).toEqual({ 'x-other': '1' });
    }
  },
);
