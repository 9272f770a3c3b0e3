import type { Headers } from '../headers.ts';
import type { Json } from '../json.ts';
import { encodeHeaderValue } from './header-value.ts';

/** The parts of a request that revision 2026-07-28 repeats in headers. `inputSchema` is the called tool's. */
export function mirroredHeaders(method: string, params: Json, inputSchema: Json | undefined): Headers {
  const name = mirroredName(method, params);
  return {
    'mcp-method': method,
    ...(name === undefined ? {} : { 'mcp-name': encodeHeaderValue(name) }),
    ...Object.fromEntries(markedArguments(inputSchema, params.get('arguments'))),
  };
}

/** What `Mcp-Name` repeats. */
export function mirroredName(method: string | undefined, params: Json | undefined): string | undefined {
  return params?.get(method?.startsWith('resources/') ? 'uri' : method?.startsWith('tasks/') ? 'taskId' : 'name')
    ?.string;
}

function markedArguments(schema: Json | undefined, value: Json | undefined): [string, string][] {
  return [...(value?.members ?? [])].flatMap(([key, member]): [string, string][] => {
    const property = schema?.get('properties', key);
    const header = property?.get('x-mcp-header')?.string;
    if (header === undefined || member.scalar === undefined) return markedArguments(property, member);
    return [[`mcp-param-${header.toLowerCase()}`, encodeHeaderValue(member.scalar)]];
  });
}
