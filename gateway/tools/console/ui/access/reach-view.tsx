import { EVERYTHING } from '../../../../core/access/names.ts';
import type { Reacher } from '../../api.ts';
import { useAnswer } from '../client.ts';
import { Await, Card, Empty, More, Table } from '../parts/layout.tsx';
import { counted, Name } from '../parts/text.tsx';
import { linkTo } from '../place.ts';
import { holderLink, Through } from './grants.tsx';
import { GrantGraph } from './graph.tsx';

/** Who can reach one stream or branch, and through which grants. */
export function ReachView({ name }: { name: string }) {
  return (
    <Await loaded={useAnswer('reach', { name })}>
      {({ reachers, onward }) => (
        <>
          <section class="card" aria-label="Stream or branch">
            <header>
              <h2>
                <Name>{name}</Name>
              </h2>
              <span class="muted">reached by {counted(reachers.total, 'subject')}</span>
              <a class="end" href={linkTo('try', { scope: name === EVERYTHING ? undefined : name })}>
                Try a call in this scope
              </a>
            </header>
            {reachers.total + onward.total > 0 && (
              <GrantGraph
                paths={[...reachers.items.flatMap(({ paths }) => paths.items), ...onward.items]}
                focus={name}
              />
            )}
            {reachers.total === 0 && (
              <Empty title="Nobody reaches it">
                Names are case-sensitive, and a branch ends in <code>/</code>. To grant it, pick a subject from the
                list.
              </Empty>
            )}
          </section>
          {reachers.total > 0 && (
            <Card title="Who reaches it" about="A token's classes still decide which tools it may call.">
              <Table headings={['Subject', 'May', 'Through']}>
                {reachers.items.map((reacher) => (
                  <ReacherRow key={holderLink(reacher.holder)} {...reacher} />
                ))}
              </Table>
              <More of={reachers} />
            </Card>
          )}
        </>
      )}
    </Await>
  );
}

function ReacherRow({ holder, capability, paths }: Reacher) {
  return (
    <tr>
      <td>
        <a href={holderLink(holder)} title={holder.issuer}>
          <Name>{holder.subject}</Name>
        </a>
      </td>
      <td>{capability ?? <span class="muted">reach a part</span>}</td>
      <td class="lines">
        {paths.items.map((path, index) => (
          <Through key={index} path={path} />
        ))}
        <More of={paths} />
      </td>
    </tr>
  );
}
