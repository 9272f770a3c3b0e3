import { z } from 'zod';
import { compileRoute } from '../core/policy/route.ts';
import { compileUriTemplate } from '../core/policy/uri-template.ts';
import { complain, repeats } from './fields.ts';
import { suggestion } from './input-error.ts';
import type { Path } from './problems.ts';

export const DEFAULT_MCP_PATH = '/mcp';
const OWN_PATHS = ['/.well-known/oauth-protected-resource', '/.well-known/rowfence'];

const name = z.string().optional().catch(undefined);
const names = z.array(z.string()).catch([]);
const rules = z
  .record(z.string(), z.object({ classes: names, routes: names }).catch({ classes: [], routes: [] }))
  .catch({});

/** The parts of a policy that refer to each other. It reads past faults, so that one run reports them all. */
const outlineSchema = z.object({
  classes: names,
  guest: name,
  mcp: z.object({ path: z.string() }).catch({ path: DEFAULT_MCP_PATH }),
  tools: rules,
  prompts: rules,
  resources: rules,
  passthrough: z.array(z.object({ route: name, classes: names })).catch([]),
});

type Outline = z.output<typeof outlineSchema>;
type Use = readonly [path: Path, text: string | undefined];

/** Checks what no single key can show: unknown classes, and routes that clash. */
export function checkReferences(policy: unknown, context: z.RefinementCtx): void {
  const outline = outlineSchema.safeParse(policy).data;
  if (!outline) return;
  checkClasses(outline, context);
  checkRoutes(usesIn(outline, 'tools', 'routes'), outline.mcp.path, context);
  checkRoutes(
    outline.passthrough.map(({ route }, index) => [['passthrough', index, 'route'], route]),
    outline.mcp.path,
    context,
  );
  if (isOwnPath(outline.mcp.path))
    complain(context, ['mcp', 'path'], 'the gateway answers this path itself: use another');
  for (const uri of Object.keys(outline.resources)) {
    const template = compileUriTemplate(uri);
    if ('problem' in template) complain(context, ['resources', uri], template.problem);
  }
}

function usesIn(outline: Outline, section: 'tools' | 'prompts' | 'resources', key: 'classes' | 'routes'): Use[] {
  return Object.entries(outline[section]).flatMap(([rule, keys]) =>
    keys[key].map((text, index): Use => [[section, rule, key, index], text]),
  );
}

function checkClasses(outline: Outline, context: z.RefinementCtx): void {
  const known = new Set(outline.classes);
  if (known.size === 0) return;
  for (const index of repeats(outline.classes)) complain(context, ['classes', index], 'is listed twice: keep one');
  const uses: Use[] = [
    [['guest'], outline.guest],
    ...(['tools', 'prompts', 'resources'] as const).flatMap((section) => usesIn(outline, section, 'classes')),
    ...outline.passthrough.flatMap(({ classes }, entry) =>
      classes.map((text, index): Use => [['passthrough', entry, 'classes', index], text]),
    ),
  ];
  for (const [path, used] of uses) {
    if (used === undefined || known.has(used)) continue;
    complain(
      context,
      path,
      `${JSON.stringify(used)} is not in the policy's "classes": ${suggestion(used, outline.classes)}`,
    );
  }
}

function checkRoutes(uses: readonly Use[], mcpPath: string, context: z.RefinementCtx): void {
  const owners = new Map<string, Path>();
  for (const [path, text = ''] of uses) {
    const route = compileRoute(text);
    if ('problem' in route) continue;
    const id = `${route.method} ${route.path}`;
    const owner = owners.get(id);
    if (owner) complain(context, path, `${id} is already a route of ${owner.slice(0, 2).join('.')}: keep one`);
    else owners.set(id, path);
    if (plain(route.path) === plain(mcpPath))
      complain(context, path, 'this is the MCP path: change the route, or "mcp.path"');
    if (isOwnPath(route.path)) complain(context, path, 'the gateway answers this path itself: remove the route');
  }
}

function isOwnPath(path: string): boolean {
  return OWN_PATHS.some((own) => plain(path).startsWith(`${own}/`));
}

/** In lower case, and ending in one slash. */
function plain(path: string): string {
  return path.toLowerCase().replace(/\/?$/, '/');
}
