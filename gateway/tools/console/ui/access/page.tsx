import { useState } from 'preact/hooks';
import type { Holder, StoreRow } from '../../api.ts';
import { useAnswer } from '../client.ts';
import { item, onArrowKey } from '../keyboard.ts';
import { Await, Empty, Lookup, More, PageHead } from '../parts/layout.tsx';
import { Name } from '../parts/text.tsx';
import { go, type Place } from '../place.ts';
import { Grants, holderLink, Status } from './grants.tsx';
import { HolderView } from './holder-view.tsx';
import { ReachView } from './reach-view.tsx';

export function AccessPage({ query: { name, kind, issuer, subject } }: Pick<Place, 'query'>) {
  const [find, setFind] = useState('');
  const all = useAnswer('holders');
  const found = useAnswer('holders', { find });
  const named = subject === undefined ? undefined : ({ kind, issuer, subject } as Holder);
  const shown = name === undefined ? (named ?? all.data?.items[0]) : undefined;
  return (
    <>
      <PageHead title="Access" about="Who holds which rows, and through which grants.">
        <Lookup label="Who can reach this stream or branch?" value={name} onAsk={(name) => go('access', { name })} />
      </PageHead>
      <Await loaded={all}>
        {({ total }) =>
          total === 0 ? (
            <div class="card">
              <Empty title="Nobody is enrolled, so every call is denied">
                Grant a subject its streams with{' '}
                <code>rowfence identity enroll --subject SUBJECT --actor NAME --stream STREAM</code>, then reload this
                page.
              </Empty>
            </div>
          ) : (
            <div class="with-list">
              <section class="card holders" aria-label="Subjects and role grants">
                <header>
                  <input
                    type="search"
                    aria-label="Filter subjects"
                    placeholder="Filter by subject, tenant or stream"
                    value={find}
                    onInput={(event) => setFind(event.currentTarget.value)}
                  />
                </header>
                <Await loaded={found}>
                  {(listed) => (
                    <>
                      <HolderList rows={listed.items} shown={shown} />
                      <More of={listed}>Filter to see the rest.</More>
                    </>
                  )}
                </Await>
              </section>
              <div class="stack">
                {name !== undefined && <ReachView name={name} />}
                {shown && <HolderView key={holderLink(shown)} holder={shown} />}
              </div>
            </div>
          )
        }
      </Await>
    </>
  );
}

function HolderList({ rows, shown }: { rows: readonly StoreRow[]; shown: Holder | undefined }) {
  if (rows.length === 0) return <p class="note">No subject or role grant matches.</p>;
  const hasOneIssuer = new Set(rows.flatMap((row) => (row.kind === 'binding' ? [row.issuer] : []))).size <= 1;
  return (
    <nav aria-label="Subjects" onKeyDown={onArrowKey}>
      {rows.map((row, index) => (
        <a
          key={row.seq}
          href={holderLink(row)}
          aria-current={shown && holderLink(shown) === holderLink(row)}
          {...item(index === 0)}
        >
          <span class="line">
            <Name>{row.subject}</Name>
            {row.kind === 'role-grant' && <span class="muted">role grant</span>}
            {row.kind === 'binding' && !hasOneIssuer && <span class="muted issuer">{row.issuer}</span>}
            <Status row={row} />
          </span>
          {row.status === 'active' && <Grants grants={row.grants} most={3} />}
        </a>
      ))}
    </nav>
  );
}
