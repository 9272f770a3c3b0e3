import { NO_POLICY } from '../../../config/policy-file.ts';
import type { ServerSettings } from '../../../config/settings.ts';
import type { Json } from '../../../core/json.ts';
import { operatorPrincipal } from '../../../core/operator.ts';
import { pathProblem } from '../../../core/policy/path-safety.ts';
import { compileUriTemplate } from '../../../core/policy/uri-template.ts';
import type { Decision } from '../../../core/request/authorize.ts';
import { McpClient } from '../../mcp/client.ts';
import { answerOf, propertyNames, topLevelNames } from './json-schema.ts';
import type { Offer } from './offer.ts';

/** What the upstream's MCP lists hold. No tool is called. */
export function listOffers(
  settings: ServerSettings,
  mcpPath: string,
  slice: Decision['headers'],
  stream?: string,
): Promise<Offer[]> {
  const holder = operatorPrincipal('scaffold', NO_POLICY, stream === undefined ? [] : [stream]);
  const list = async (client: McpClient) => {
    const tools = await client.list('tools/list');
    const prompts = await client.list('prompts/list');
    const resources = resourceOffers(
      await client.list('resources/templates/list'),
      await client.list('resources/list'),
    );
    return [...tools.map(toolOffer), ...prompts.map(promptOffer), ...resources].filter(({ name }) => name !== '');
  };
  return McpClient.unfiltered(settings, mcpPath, slice, list, holder);
}

function offerOf(kind: Offer['kind'], entry: Json, nameKey: string): Offer {
  const [name = '', description] = [entry.get(nameKey)?.string, entry.get('description')?.string];
  return { kind, name, description, arguments: [], takes: [], readOnly: true };
}

function toolOffer(entry: Json): Offer {
  const [input, output] = ['inputSchema', 'outputSchema'].map((key): unknown =>
    JSON.parse(entry.get(key)?.raw ?? '{}'),
  );
  return {
    ...offerOf('tool', entry, 'name'),
    arguments: propertyNames(input),
    takes: topLevelNames(input),
    answer: answerOf(output),
    readOnly: entry.get('annotations', 'readOnlyHint')?.raw === 'true',
  };
}

function promptOffer(entry: Json): Offer {
  const listed = entry.get('arguments')?.items ?? [];
  const names = listed.flatMap((each) => each.get('name')?.string ?? []);
  return { ...offerOf('prompt', entry, 'name'), arguments: names, takes: names };
}

/** A server may list one resource for each tenant under a template. The template stands for them all. */
function resourceOffers(templateEntries: readonly Json[], resourceEntries: readonly Json[]): Offer[] {
  const templates = templateEntries.map((entry) => {
    const offer = offerOf('resource', entry, 'uriTemplate');
    const compiled = compileUriTemplate(offer.name);
    return { offer, template: 'problem' in compiled ? undefined : compiled };
  });
  const isCovered = ({ name }: Offer) => !pathProblem(name) && templates.some(({ template }) => template?.match(name));
  return [
    ...templates.map(({ offer, template }) => ({ ...offer, arguments: template?.variables ?? [] })),
    ...resourceEntries.map((entry) => offerOf('resource', entry, 'uri')).filter((offer) => !isCovered(offer)),
  ];
}
