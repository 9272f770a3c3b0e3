import { useState } from 'preact/hooks';
import type { PolicyView, RuleView } from '../../api.ts';
import { useAnswer } from '../client.ts';
import { Await, Card, Empty, PageHead, Table } from '../parts/layout.tsx';
import { counted, Name, visible } from '../parts/text.tsx';
import { linkTo } from '../place.ts';

export function PolicyPage() {
  const [find, setFind] = useState('');
  const policy = useAnswer('policy');
  const about = policy.data && (
    <>
      <Name>{policy.data.file}</Name> · SHA-256 <Name>{policy.data.hash.slice(0, 12)}</Name>
    </>
  );
  return (
    <>
      <PageHead title="Policy" about={about}>
        <div class="lookup">
          <input
            type="search"
            aria-label="Filter tools"
            placeholder="Filter by tool, route or class"
            onInput={(event) => setFind(event.currentTarget.value.toLowerCase())}
          />
        </div>
      </PageHead>
      <Await loaded={policy}>
        {(view) => (
          <div class="stack">
            <Rules view={view} find={find} />
            <Exceptions exceptions={view.exceptions} />
          </div>
        )}
      </Await>
    </>
  );
}

function Rules({ view, find }: { view: PolicyView; find: string }) {
  const rules = view.rules.filter(({ name, routes, classes }) =>
    [name, ...routes, ...classes].some((text) => text.toLowerCase().includes(find)),
  );
  return (
    <Card title="Tools" about="A call needs every class that is marked. Whatever is not listed is denied.">
      {view.rules.length === 0 ? (
        <Empty title="The policy names no tools, so every call is denied">
          Draft one from the upstream's lists with <code>rowfence policy scaffold</code>.
        </Empty>
      ) : (
        <div class="scrolls">
          <table>
            <thead>
              <tr>
                <th>Tool</th>
                {view.classes.map((name) => (
                  <th key={name} class="centre">
                    <Name>{name}</Name>
                    {name === view.guest && ' (guest)'}
                  </th>
                ))}
                <th>Needs</th>
                <th>Rows kept apart by</th>
                <th>Watched keys</th>
                <th>Exceptions</th>
              </tr>
            </thead>
            <tbody>
              {rules.map((rule) => (
                <Rule key={`${rule.kind} ${rule.name}`} rule={rule} classes={view.classes} />
              ))}
            </tbody>
          </table>
          {rules.length === 0 && <p class="note">No tool matches.</p>}
        </div>
      )}
    </Card>
  );
}

function Rule({ rule, classes }: { rule: RuleView; classes: readonly string[] }) {
  const name = <Name>{rule.name}</Name>;
  return (
    <>
      <tr>
        <th scope="row">
          {rule.kind === 'tool' && rule.needs === 'read' ? (
            <a href={linkTo('try', { tool: rule.name })} title="Try a call">
              {name}
            </a>
          ) : (
            name
          )}
          {(rule.kind === 'tool' ? rule.routes : [rule.kind]).map((line) => (
            <div key={line} class="muted small">
              {visible(line)}
            </div>
          ))}
        </th>
        {classes.map((each) => (
          <td key={each} class="centre">
            {rule.classes.includes(each) ? (
              <i class="dot on" role="img" aria-label={`needs ${each}`} />
            ) : (
              <i class="dot" />
            )}
          </td>
        ))}
        <td class={rule.needs === 'read' ? undefined : 'raised'}>{rule.needs}</td>
        <td>{rule.rows}</td>
        <td>
          <span class="tags">
            {rule.watch.map(({ key, note, own }, index) => (
              <span key={index} class={own ? 'tag accent' : 'tag muted'}>
                <Name>{key}</Name> {visible(note)}
              </span>
            ))}
          </span>
        </td>
        <td>{rule.exceptions > 0 && <span class="tag warn">{rule.exceptions}</span>}</td>
      </tr>
      {rule.fences.length > 0 && (
        <tr class="fences">
          <td colSpan={classes.length + 5}>
            <dl aria-label={`Fences of ${rule.name}`}>
              {rule.fences.map(({ key, text }, index) => (
                <div key={index}>
                  <dt>{key}</dt>
                  <dd>{visible(text)}</dd>
                </div>
              ))}
            </dl>
          </td>
        </tr>
      )}
    </>
  );
}

function Exceptions({ exceptions }: Pick<PolicyView, 'exceptions'>) {
  return (
    <Card title="What weakens the fence" about={counted(exceptions.length, 'exception')}>
      {exceptions.length === 0 ? (
        <Empty title="No exceptions">
          Shadow tools, opaque answers, ignored paths and routes that are not inspected would be listed here.
        </Empty>
      ) : (
        <Table headings={['Line', 'Where', 'What it means']}>
          {exceptions.map(({ line, place, message }, index) => (
            <tr key={index}>
              <td class="muted">{line}</td>
              <td class="place">
                <Name>{place}</Name>
              </td>
              <td>{visible(message)}</td>
            </tr>
          ))}
        </Table>
      )}
    </Card>
  );
}
