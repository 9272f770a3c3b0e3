import { LEAKS } from '../../../../core/denial.ts';
import type { LedgerRow } from '../../api.ts';
import { item, onArrowKey } from '../keyboard.ts';
import { Cause } from '../parts/finding.tsx';
import { Name, Time, visible } from '../parts/text.tsx';
import type { Query } from '../place.ts';

interface Props {
  readonly rows: readonly LedgerRow[];
  readonly selected: string | undefined;
  readonly here: (change: Query) => string;
  readonly onOlder: (() => void) | undefined;
}

export function RowTable({ rows, selected, here, onOlder }: Props) {
  const first = rows.find(({ ref }) => ref !== undefined);
  return (
    <>
      <table class="ledger" onKeyDown={onArrowKey}>
        <thead>
          <tr>
            <th class="when">Time (UTC)</th>
            <th class="cause">Cause</th>
            <th class="who">Tenant</th>
            <th class="who">Tool</th>
            <th class="detail">Detail</th>
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => {
            const { id, at, ref, cause, tenant, tool, summary } = row;
            return (
              <tr key={id} class={LEAKS.includes(cause ?? '') ? 'violation' : undefined}>
                <td>
                  {ref === undefined ? (
                    <Time at={at} />
                  ) : (
                    <a
                      class="row-link"
                      href={here({ ref })}
                      aria-current={selected?.includes(ref)}
                      {...item(row === first)}
                    >
                      <Time at={at} />
                    </a>
                  )}
                </td>
                <td>
                  <Cause cause={cause} />
                </td>
                {ref === undefined ? (
                  <td colSpan={3} class="muted" title={visible(summary)}>
                    {visible(summary)}
                  </td>
                ) : (
                  <>
                    <td>{tenant === null ? <span class="muted">no valid token</span> : <Name>{tenant ?? ''}</Name>}</td>
                    <td>
                      <Name>{tool ?? ''}</Name>
                    </td>
                    <td class="detail muted">
                      <Name>{summary}</Name>
                    </td>
                  </>
                )}
              </tr>
            );
          })}
        </tbody>
      </table>
      {onOlder && (
        <p class="note">
          <button type="button" onClick={onOlder}>
            Show older
          </button>
        </p>
      )}
    </>
  );
}
