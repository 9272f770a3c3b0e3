import { useState } from 'preact/hooks';
import { CAPABILITIES, type Grant } from '../../../../core/access/names.ts';
import type { Holder } from '../../api.ts';
import { useAnswer } from '../client.ts';
import { Await, Choice } from './layout.tsx';
import { visible } from './text.tsx';

/** Writes the `identity enroll` command that adds a name to a holder. The console itself grants nothing. */
export function GrantCommand({ holder, wanted }: { holder: Holder; wanted?: Grant }) {
  const [name, setName] = useState(wanted?.name ?? '');
  const [capability, setCapability] = useState<string | undefined>(wanted?.capability ?? 'read');
  const { kind, issuer, subject } = holder;
  return (
    <div class="stack">
      <div class="fields">
        <input
          type="text"
          aria-label="Stream or branch to grant"
          placeholder="Stream or branch to grant"
          spellcheck={false}
          value={name}
          onInput={(event) => setName(event.currentTarget.value)}
        />
        <Choice label="at" options={CAPABILITIES} value={capability} onChange={setCapability} />
      </div>
      {name.trim() === '' ? (
        <p class="muted">Name one to get the command.</p>
      ) : (
        <Command query={{ kind, issuer, subject, name: name.trim(), capability }} />
      )}
    </div>
  );
}

function Command({ query }: { query: Record<string, string | undefined> }) {
  const [copied, setCopied] = useState<string>();
  const copy = (command: string) => navigator.clipboard.writeText(command).then(() => setCopied(command));
  return (
    <Await loaded={useAnswer('command', query)}>
      {(answer) =>
        'problem' in answer ? (
          <p class="muted">{visible(answer.problem)}</p>
        ) : (
          <div class="command">
            <pre>{visible(answer.command)}</pre>
            {isSecureContext && (
              <button type="button" onClick={() => copy(answer.command)}>
                {copied === answer.command ? 'Copied' : 'Copy'}
              </button>
            )}
          </div>
        )
      }
    </Await>
  );
}
