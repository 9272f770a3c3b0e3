import { Fragment } from 'preact';
import type { Grant } from '../../../../core/access/names.ts';
import type { GrantPath, Holder, StoreRow } from '../../api.ts';
import { Name } from '../parts/text.tsx';
import { linkTo } from '../place.ts';

export function holderLink({ kind, issuer, subject }: Holder): string {
  return linkTo('access', { kind, issuer, subject });
}

export function Status({ row: { status } }: { row: StoreRow }) {
  return status === 'active' ? null : <span class="tag warn">{status}</span>;
}

function GrantTag({ grant: { name, capability } }: { grant: Grant }) {
  return (
    <span class="tag">
      <Name>{name}</Name> <span class={capability === 'read' ? 'muted' : 'raised'}>{capability}</span>
    </span>
  );
}

export function Grants({ grants, most = 50 }: { grants: readonly Grant[]; most?: number }) {
  return (
    <span class="tags">
      {grants.length === 0 && <span class="muted">no streams</span>}
      {grants.slice(0, most).map((grant) => (
        <GrantTag key={grant.name} grant={grant} />
      ))}
      {grants.length > most && <span class="muted">and {grants.length - most} more</span>}
    </span>
  );
}

/** The grants that lead to a name, in order. */
export function Through({ path: { holder, steps } }: { path: GrantPath }) {
  return (
    <span class="tags">
      {holder && <span class="muted">binding</span>}
      {steps.map((step, index) => (
        <Fragment key={index}>
          {step.role !== undefined && (
            <span class="muted">
              → role grant{' '}
              <a href={holderLink({ kind: 'role-grant', subject: step.role })}>
                <Name>{step.role}</Name>
              </a>{' '}
              →
            </span>
          )}
          <GrantTag grant={step} />
        </Fragment>
      ))}
    </span>
  );
}
