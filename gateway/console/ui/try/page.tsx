import { useState } from 'preact/hooks';
import { EVERYTHING } from '../../../rules/names.ts';
import type { CallRequest, Choices, OfferedTool } from '../../api.ts';
import { postCall, useAnswer, useLoaded } from '../client.ts';
import { Choice } from '../parts/choice.tsx';
import { Card, PageHead } from '../parts/layout.tsx';
import { Await, Empty } from '../parts/states.tsx';
import { Name, visible } from '../parts/text.tsx';
import { go, type Place } from '../place.ts';
import { Result } from './result.tsx';

type Call = Omit<CallRequest, 'scope'>;

export function TryPage({ query }: Pick<Place, 'query'>) {
  const { scope } = query;
  const choices = useAnswer('choices');
  const slice = useAnswer('slice', { scope });
  const offered = useAnswer('tools', { scope }).data?.offered;
  // Never taken from the URL: following a link must not call a tool.
  const [made, setMade] = useState<{ call: Call; count: number }>();
  return (
    <>
      <PageHead
        title="Try a call"
        about="The operator's session: every class, read tools only, and the same checks as the gateway."
      />
      <Await loaded={choices}>
        {({ scopes, tools }) => (
          <div class="with-list">
            <div class="stack">
              <Card title="Session">
                <div class="body form">
                  <Choice
                    label="Tenant"
                    none="Every row"
                    options={scopes}
                    value={scope}
                    onChange={(scope) => go('try', { ...query, scope })}
                  />
                  <span class="label">Slice</span>
                  <output class="tags" aria-label="Slice">
                    <Await loaded={slice}>
                      {({ names }) =>
                        names.map((name) => (
                          <span key={name} class={name === EVERYTHING ? 'tag warn' : 'tag accent'}>
                            <Name>{name}</Name>
                          </span>
                        ))
                      }
                    </Await>
                  </output>
                </div>
              </Card>
              <CallForm
                tools={tools}
                offered={offered}
                picked={query.tool}
                onPick={(tool) => {
                  setMade(undefined);
                  go('try', { ...query, tool });
                }}
                onSend={(call) => setMade({ call, count: (made?.count ?? 0) + 1 })}
              />
            </div>
            <div class="stack" aria-live="polite">
              {made ? (
                <Outcome call={{ ...made.call, scope }} count={made.count} />
              ) : (
                <div class="card">
                  <Empty title="No call yet">
                    Send one to see the slice header, the boundary check's verdict and the answer. After that, picking
                    another tenant sends it again.
                  </Empty>
                </div>
              )}
            </div>
          </div>
        )}
      </Await>
    </>
  );
}

function Outcome({ call, count }: { call: CallRequest; count: number }) {
  const result = useLoaded([call, count], (signal) => postCall(call, signal));
  return <Await loaded={result}>{(data) => <Result result={data} />}</Await>;
}

interface FormProps extends Pick<Choices, 'tools'> {
  readonly offered: readonly OfferedTool[] | undefined;
  readonly picked: string | undefined;
  readonly onPick: (tool: string | undefined) => void;
  readonly onSend: (call: Call) => void;
}

function CallForm({ tools, offered, picked, onPick, onSend }: FormProps) {
  const [typed, setTyped] = useState(new Map<string, string>());
  const [overRoute, setOverRoute] = useState<{ tool: string; route: string | undefined }>();
  const tool = tools.find(({ name }) => name === picked) ?? tools[0];
  if (!tool) {
    return (
      <Card title="Call">
        <Empty title="The policy has no read tools">The console calls nothing that could change data.</Empty>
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
