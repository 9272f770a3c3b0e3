import { LEAKS } from '../../../../core/denial.ts';
import type { Finding } from '../../api.ts';
import { linkTo } from '../place.ts';
import { Facts } from './layout.tsx';
import { Name } from './text.tsx';

export function Cause({ cause }: { cause: string }) {
  return (
    <span class={LEAKS.includes(cause) ? 'tag danger' : 'tag'}>
      <Name>{cause}</Name>
    </span>
  );
}

/** What fired, and what to do about it. */
export function FindingDetail({ finding: { cause, detail, advice } }: { finding: Finding }) {
  const details = Object.entries(detail).map(([label, value]) => {
    const name = <Name>{value}</Name>;
    return [label, label === 'slug' ? <a href={linkTo('access', { name: value })}>{name}</a> : name] as const;
  });
  return (
    <>
      <Facts facts={[['cause', <Cause key="cause" cause={cause} />], ...details]} />
      <div class="advice">
        <h3>What to do</h3>
        <p>{advice}</p>
      </div>
    </>
  );
}
