// The policy that `init` writes for a server that it is given, and what to run next.

import { readdirSync } from 'node:fs';
import { dirname, relative, resolve } from 'node:path';
import { InputError, printable } from '../../../config/input-error.ts';
import { NO_POLICY } from '../../../config/policy-file.ts';
import { DEFAULT_MCP_PATH } from '../../../config/policy-references.ts';
import { isolates, type ServerSettings } from '../../../config/settings.ts';
import { STARTER_POLICY } from '../../../config/starter-files.ts';
import { EVERYTHING, isStream } from '../../../core/access/names.ts';
import { Denial } from '../../../core/denial.ts';
import { Launcher } from '../../../core/launch.ts';
import { startProblem } from '../../../proxy/transport/command/startable.ts';
import { McpFailure } from '../../mcp/client.ts';
import { shellWord } from '../../shell-word.ts';
import { DRAFT_CLASS, draftIsolated, draftPolicy, PLAIN_NAME } from './draft.ts';
import { listOffers } from './lists.ts';

interface Asked {
  readonly config: string;
  readonly url: string | undefined;
  readonly stream: string | undefined;
}

/** Asks the server for its lists, and calls no tool. */
export async function firstDraft(settings: ServerSettings, asked: Asked): Promise<{ text: string; next: string[] }> {
  const isIsolated = isolates(settings.upstream);
  const stream = asked.stream ?? (isIsolated ? someStream(settings) : EVERYTHING);
  requireStartable(settings, stream);
  const path = new URL(asked.url ?? 'http://host').pathname;
  const mcpPath = path === '/' ? DEFAULT_MCP_PATH : path;
  const policy = shellWord(relative('.', settings.policy));
  const config = resolve(asked.config) === resolve('rowfence.yaml') ? '' : ` --config ${shellWord(asked.config)}`;
  try {
    const slice = new Map([[NO_POLICY.slice.header, JSON.stringify([stream])]]);
    const offers = await listOffers(settings, mcpPath, slice, stream === EVERYTHING ? undefined : stream);
    if (!isIsolated) {
      const shared =
        'All tenants share this server, so the draft allows nothing yet: docs/onboarding.md says how to fence it.';
      return {
        text: `${draftPolicy(offers, offers, mcpPath)}\n`,
        next: [shared, 'Next:', `  rowfence policy check ${policy}`],
      };
    }
    const name = shellWord(stream);
    const next = [
      `The draft allows all ${offers.length} things that the server offers. Read it, and then:`,
      `  rowfence identity enroll --subject ${name} --stream ${name}=write --actor "$(whoami)"${config}`,
      `  rowfence token mint --subject ${name} --scope ${DRAFT_CLASS}${config}`,
      `  rowfence serve${config}`,
    ];
    return { text: `${draftIsolated(offers, stream)}\n`, next };
  } catch (error) {
    if (!(error instanceof McpFailure)) throw error;
    if (asked.url === undefined) {
      const advice = isIsolated
        ? ` It ran for the stream "${stream}": make its folder, or name another with --stream.`
        : '';
      throw new InputError(`${error.message.replace(/\.?$/, '.')}${advice} Nothing was written.`);
    }
    const next = [
      `The policy is empty, since no tools came from ${error.message}`,
      'Next, for an MCP server once it runs, or else for a JSON API:',
      `  rowfence policy scaffold --mcp-path ${shellWord(mcpPath)}${config} > ${policy}`,
      `  rowfence policy scaffold --openapi openapi.json > ${policy}`,
    ];
    return { text: STARTER_POLICY, next };
  }
}

function requireStartable({ upstream }: ServerSettings, stream: string): void {
  if ('url' in upstream) return;
  const launch = new Launcher(upstream).for([stream]);
  const problem =
    launch instanceof Denial ? `the stream "${stream}" does not fit: ${launch.detail.reason}` : startProblem(upstream);
  if (problem) throw new InputError(printable(`${problem}. Nothing was written.`));
}

/** A server may refuse to start on a folder that is missing, so this prefers a stream that has one. */
function someStream({ upstream }: ServerSettings): string {
  const folders = 'url' in upstream ? [] : upstream.command.filter((word) => word.endsWith('/{name}'));
  const names = folders.flatMap((word) => {
    try {
      const entries = readdirSync(resolve('cwd' in upstream ? upstream.cwd : '', dirname(word)), {
        withFileTypes: true,
      });
      return entries.filter((entry) => entry.isDirectory()).map(({ name }) => name);
    } catch {
      return [];
    }
  });
  const usable = names.sort().filter((name) => /^\w[!-~]*$/.test(name) && isStream(name));
  return usable.find((name) => name.match(PLAIN_NAME)) ?? usable[0] ?? 'example';
}
