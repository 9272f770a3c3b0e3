import { useEffect, useState } from 'preact/hooks';
import type { Answers, LedgerRow } from '../../api.ts';
import { get, type Loaded } from '../client.ts';
import type { Query } from '../place.ts';

const POLL_MS = 1500;
/** Counting reads every row in range, so new rows bring it about at most this often. */
const RECOUNT_MS = 5000;
const MOST_NEW_ROWS = 500;

export interface Rows extends Loaded<readonly LedgerRow[]> {
  readonly live: boolean;
  /** Why the rows on show may be out of date. */
  readonly problem: string | undefined;
  /** Goes up when enough has changed to count again. */
  readonly round: number;
  readonly loadOlder: (() => void) | undefined;
}

type Shown = Answers['denials'] & { readonly asked: string };

/** The rows that pass a filter, newest first, with new ones added as they come. */
export function useRows(filter: Query): Rows {
  const asked = JSON.stringify(filter);
  const [shown, setShown] = useState<Shown>();
  const [problem, setProblem] = useState<string>();
  const [round, setRound] = useState(0);

  useEffect(() => {
    const stale = new AbortController();
    const { signal } = stale;
    let cursor: string | undefined;
    let added = 0;
    let uncounted = false;
    let countedAt = 0;

    async function restart() {
      // The place to follow from is taken first, so that no row falls between it and the page.
      const from = await get('denials/newer', filter, signal);
      setShown({ ...(await get('denials', filter, signal)), asked });
      cursor = from.cursor;
      added = 0;
    }

    async function catchUp() {
      const newer = await get('denials/newer', { ...filter, cursor }, signal);
      cursor = newer.cursor;
      added += newer.rows.length;
      uncounted ||= newer.rows.length > 0;
      if (newer.cut || added > MOST_NEW_ROWS) await restart();
      else if (newer.rows.length > 0) setShown((old) => old && { ...old, rows: merged(old.rows, newer.rows) });
      if (!uncounted || Date.now() - countedAt < RECOUNT_MS) return;
      [uncounted, countedAt] = [false, Date.now()];
      setRound((old) => old + 1);
    }

    async function poll() {
      if (signal.aborted) return;
      try {
        if (cursor === undefined) await restart();
        else if (!document.hidden && filter.until === undefined) await catchUp();
        setProblem(undefined);
      } catch (error) {
        if (!signal.aborted) setProblem((error as Error).message);
      }
      setTimeout(poll, POLL_MS);
    }

    setProblem(undefined);
    poll();
    return () => stale.abort();
  }, [asked]);

  async function addOlder(cursor: string) {
    const { rows, next } = await get('denials', { ...filter, cursor });
    setShown((old) =>
      old?.asked === asked && old.next === cursor ? { asked, next, rows: merged(old.rows, rows) } : old,
    );
  }

  const { rows, next } = shown?.asked === asked ? shown : {};
  return {
    data: rows,
    error: rows ? undefined : problem,
    problem: rows && problem,
    live: filter.until === undefined && problem === undefined,
    round,
    loadOlder: next === undefined ? undefined : () => addOlder(next).catch((error) => setProblem(error.message)),
  };
}

function merged(old: readonly LedgerRow[], more: readonly LedgerRow[]): LedgerRow[] {
  const byId = new Map([...old, ...more].map((row) => [row.id, row]));
  return [...byId.values()].sort((a, b) => Date.parse(b.at) - Date.parse(a.at));
}
