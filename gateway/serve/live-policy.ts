import { readFileSync, statSync } from 'node:fs';
import { loadRulebook } from '../config/policy-file.ts';
import type { ServerSettings } from '../config/settings.ts';
import type { Policy } from '../core/policy/policy.ts';
import type { Rulebook } from '../core/policy/rulebook.ts';

const POLL_MS = 200;

/** The policy in force. It follows its file; a bad file leaves the last good policy in place. */
export class LivePolicy {
  /** Absent while one of several servers has never had a good policy. */
  rulebook: Rulebook | undefined;
  /** Why the file was last refused. */
  problem: Error | undefined;
  #loaded: string;
  #seen: string;
  /** The system failed the last read, for want of a file descriptor perhaps. That can pass with no change to the file. */
  #unread = false;

  constructor(
    private readonly settings: ServerSettings,
    private readonly onReload: (outcome: Policy | Error) => void,
  ) {
    this.#loaded = this.#seen = this.#signature();
    this.#load();
    // A watch on the file would miss the symlink swap by which Kubernetes changes a ConfigMap.
    setInterval(() => this.#poll(), POLL_MS).unref();
  }

  reload(): void {
    this.onReload(this.#load());
  }

  #load(): Policy | Error {
    this.#loaded = this.#signature();
    this.#unread = false;
    try {
      this.rulebook = loadRulebook(this.settings);
      this.problem = undefined;
      return this.rulebook.policy;
    } catch (error) {
      this.#unread = 'syscall' in (error as Error);
      this.problem = error as Error;
      return this.problem;
    }
  }

  /** A file is read once it has stood still: the first half of a policy can be a valid, weaker one. */
  #poll(): void {
    const now = this.#signature();
    if (now === this.#seen && (now !== this.#loaded || (this.#unread && this.#isReadable()))) this.reload();
    this.#seen = now;
  }

  #isReadable(): boolean {
    try {
      readFileSync(this.settings.policy);
      return true;
    } catch {
      return false;
    }
  }

  #signature(): string {
    try {
      const { ino, size, ctimeMs } = statSync(this.settings.policy);
      return `${ino} ${size} ${ctimeMs}`;
    } catch {
      return 'unreadable';
    }
  }
}
