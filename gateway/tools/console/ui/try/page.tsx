import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { EVERYTHING } from '../../../../core/access/names.ts';
import type { CallRequest } from '../../api.ts';
import { postCall, useAnswer, useLoaded } from '../client.ts';
import { Await, Card, Choice, Empty, PageHead } from '../parts/layout.tsx';
import { Name } from '../parts/text.tsx';
import { go, type Place } from '../place.ts';
import { type Call, CallForm } from './call-form.tsx';
import { Result } from './result.tsx';

export function TryPage({ query }: Pick<Place, 'query'>) {
  const { scope } = query;
  const choices = useAnswer('choices');
  const slice = useAnswer('slice', { scope });
  const listed = useAnswer('tools', { scope }).data?.offered;
  // The form keeps its shape while the next tenant's list is on its way.
  const offered = useRef(listed);
  offered.current = listed ?? offered.current;
  // Never taken from the URL: following a link must not call a tool.
  const [made, setMade] = useState<{ call: Call; count: number }>();
  useLayoutEffect(() => setMade(undefined), [query.tool]);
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
                offered={offered.current}
                picked={query.tool}
                onPick={(tool) => go('try', { ...query, tool })}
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
