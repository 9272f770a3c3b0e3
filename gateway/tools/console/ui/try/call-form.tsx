import { useState } from 'preact/hooks';
import type { CallRequest, Choices, OfferedTool } from '../../api.ts';
import { Card, Choice, Empty } from '../parts/layout.tsx';
import { visible } from '../parts/text.tsx';

export type Call = Omit<CallRequest, 'scope'>;

interface FormProps extends Pick<Choices, 'tools'> {
  readonly offered: readonly OfferedTool[] | undefined;
  readonly picked: string | undefined;
  readonly onPick: (tool: string | undefined) => void;
  readonly onSend: (call: Call) => void;
}

export function CallForm({ tools, offered, picked, onPick, onSend }: FormProps) {
  const [typed, setTyped] = useState(new Map<string, string>());
  const [overRoute, setOverRoute] = useState<{ tool: string; route: string | undefined }>();
  const tool = tools.find(({ name }) => name === picked) ?? tools[0];
  if (!tool) {
    return (
      <Card title="Call">
        <Empty title="The policy has no read tools">
          The console calls nothing that could change data. Draft the tools with <code>rowfence policy scaffold</code>,
          then reload this page.
        </Empty>
      </Card>
    );
  }
  const described = offered?.find(({ name }) => name === tool.name);
  // A tool that the upstream does not offer over MCP is most likely a plain route.
  const route =
    overRoute?.tool === tool.name ? overRoute.route : offered && !described ? tool.routes[0]?.text : undefined;
  const needed = tool.routes.find(({ text }) => text === route)?.parameters ?? described?.required ?? [];
  const text =
    typed.get(tool.name) ?? JSON.stringify(Object.fromEntries(needed.map((name) => [name, ''])), undefined, 2);
  const send = () => onSend({ tool: tool.name, route, arguments: text.trim() || '{}' });
  return (
    <Card title="Call">
      <div class="body form">
        <Choice label="Tool" options={tools.map(({ name }) => name)} value={tool.name} onChange={onPick} />
        {described?.description && <p class="muted description">{visible(described.description)}</p>}
        {described?.saysItWrites && (
          <p class="verdict warn">
            The server says that this tool changes data. If it does, give it <code>needs: write</code> in the policy.
          </p>
        )}
        {tool.routes.length > 0 && (
          <Choice
            label="Over"
            none="MCP"
            options={tool.routes.map(({ text }) => text)}
            value={route}
            onChange={(route) => setOverRoute({ tool: tool.name, route })}
          />
        )}
        <label for="arguments" class="label">
          Arguments, as JSON{described?.takes.length ? `: ${visible(described.takes.join(', '))}` : ''}
        </label>
        <textarea
          id="arguments"
          rows={5}
          spellcheck={false}
          value={text}
          onInput={(event) => setTyped(new Map(typed).set(tool.name, event.currentTarget.value))}
          onKeyDown={(event) => event.key === 'Enter' && (event.ctrlKey || event.metaKey) && send()}
        />
        <button type="button" class="primary" title="Ctrl+Enter in the arguments" onClick={send}>
          Send
        </button>
      </div>
    </Card>
  );
}
