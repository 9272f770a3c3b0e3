import type { Answers, Holder } from '../../api.ts';
import { useAnswer } from '../client.ts';
import { GrantCommand } from '../parts/grant-command.tsx';
import { Await, Card, Empty, Facts, More, Table } from '../parts/layout.tsx';
import { counted, Name, Time } from '../parts/text.tsx';
import { linkTo } from '../place.ts';
import { Grants, Status, Through } from './grants.tsx';
import { GrantGraph } from './graph.tsx';

/** One subject or role grant: what it reaches, and how it came to. */
export function HolderView({ holder: { kind, issuer, subject } }: { holder: Holder }) {
  const holder = { kind, issuer, subject };
  return (
    <Await loaded={useAnswer('holder', holder)}>
      {(answer) => (
        <>
          <Summary holder={holder} {...answer} />
          {answer.paths.total > 0 && <Reaches paths={answer.paths} />}
          {answer.history.total > 0 && <History history={answer.history} />}
          <Card
            title="Add a grant"
            about="The console changes nothing. It writes the command, which keeps what is held now."
          >
            <div class="body">
              <GrantCommand holder={holder} />
            </div>
          </Card>
        </>
      )}
    </Await>
  );
}

function Summary({ holder, history, paths }: { holder: Holder } & Answers['holder']) {
  const [latest] = history.items;
  const tenant = holder.kind === 'binding' ? (latest?.tenant ?? holder.subject) : undefined;
  return (
    <section class="card" aria-label="Subject">
      <header>
        <h2>
          <Name>{holder.subject}</Name>
        </h2>
        {latest && <Status row={latest} />}
        <span class="muted">
          {tenant === undefined ? 'role grant: followed by whoever holds this branch at admin' : 'binding'}
        </span>
        {tenant === undefined ? (
          <a class="end" href={linkTo('access', { name: holder.subject })}>
            Who reaches it
          </a>
        ) : (
          <a class="end" href={linkTo('denials', { tenant, range: 'All' })}>
            Its denials
          </a>
        )}
      </header>
      {tenant !== undefined && (
        <div class="body">
          <Facts
            facts={[
              ['issuer', holder.issuer && <Name key="issuer">{holder.issuer}</Name>],
              ['tenant', <Name key="tenant">{tenant}</Name>],
              ['expires', latest?.expires && <Time key="expires" at={latest.expires} />],
            ]}
          />
        </div>
      )}
      {paths.total > 0 ? (
        <GrantGraph paths={paths.items} focus={holder.kind === 'binding' ? undefined : holder.subject} />
      ) : (
        <Empty title={latest ? 'It reaches no rows' : 'It was never enrolled'}>
          To grant it some, have the command written below.
        </Empty>
      )}
    </section>
  );
}

function Reaches({ paths }: Pick<Answers['holder'], 'paths'>) {
  return (
    <Card title="Reaches" about={counted(paths.total, 'grant')}>
      <Table headings={['Stream or branch', 'Through']}>
        {paths.items.map((path, index) => {
          const name = path.steps.at(-1)?.name ?? '';
          return (
            <tr key={index}>
              <td>
                <a href={linkTo('access', { name })}>
                  <Name>{name}</Name>
                </a>
              </td>
              <td>
                <Through path={path} />
              </td>
            </tr>
          );
        })}
      </Table>
      <More of={paths} />
    </Card>
  );
}

function History({ history }: Pick<Answers['holder'], 'history'>) {
  return (
    <Card title="History" about="Signed rows, newest first. The latest one counts.">
      <Table headings={['Row', 'Time (UTC)', 'By', 'Action', 'Streams']}>
        {history.items.map(({ seq, at, actor, action, grants, expires }) => (
          <tr key={seq}>
            <td class="muted">{seq}</td>
            <td>
              <Time at={at} />
            </td>
            <td>
              <Name>{actor}</Name>
            </td>
            <td>
              {action}
              {expires && (
                <span class="muted">
                  {' '}
                  until <Time at={expires} />
                </span>
              )}
            </td>
            <td>{action !== 'revoke' && <Grants grants={grants} />}</td>
          </tr>
        ))}
      </Table>
      <More of={history}>
        <code>rowfence identity history</code> prints them all.
      </More>
    </Card>
  );
}
