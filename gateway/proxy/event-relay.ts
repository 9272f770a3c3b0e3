import { EventSplitter, type IncomingEvent } from '../core/answer/events.ts';
import { type Inspection, inspectionOf } from '../core/answer/inspection.ts';
import { Denial } from '../core/denial.ts';
import type { Headers } from '../core/headers.ts';
import { admit } from '../core/request/authorize.ts';
import type { Dialect } from './dialect.ts';
import type { Answer } from './forward.ts';
import type { OutgoingEvent } from './outlet.ts';
import { CutOff } from './transport/upstream-call.ts';
import { allowed, STOPPED, type Visit } from './visit.ts';

const KEEP_ALIVE_MS = 15_000;
const LINGER_MS = 1000;
/** How long headers wait for a first message. A listener may never get one, and clients wait to see it open. */
const FIRST_KEEP_ALIVE_MS = { call: 5000, feed: 5000, listener: 250, resumed: 0 };

/**
 * Passes an event stream on, one checked event at a time. Headers are held back until a real message has passed
 * or a keep-alive is due, so that a denial after the upstream ran looks like one before it.
 */
export class EventRelay {
  readonly #visit: Visit;
  readonly #answer: Answer;
  readonly #headers: Headers;
  readonly #dialect: Dialect;
  /** The priming event and `retry:` that came before the first message, as one. */
  #held: OutgoingEvent | undefined;
  /** The client has an event id, or is about to, so it can take up a call where its stream ends. */
  #resumable: boolean;
  #timer: NodeJS.Timeout | undefined;

  constructor(visit: Visit, answer: Answer, headers: Headers, dialect: Dialect) {
    this.#visit = visit;
    this.#answer = answer;
    this.#headers = headers;
    this.#dialect = dialect;
    this.#resumable = dialect.stream === 'resumed';
  }

  async run(): Promise<void> {
    const { stream } = this.#dialect;
    if (stream === 'resumed') this.#open();
    if (stream === 'feed' || stream === 'listener') {
      this.#answer.call.neverTimeOut();
      this.#visit.becomesStanding();
    }
    this.#wakeIn(Math.max(FIRST_KEEP_ALIVE_MS[stream], this.#visit.floorMs));
    try {
      await this.#relay();
    } catch (thrown) {
      const resumes = thrown instanceof CutOff && this.#resumable && this.#visit.isMcp;
      if (thrown !== STOPPED && !resumes) throw thrown;
    } finally {
      clearTimeout(this.#timer);
    }
    this.#open();
    this.#visit.outlet.end();
  }

  async #relay(): Promise<void> {
    const visit = this.#visit;
    const splitter = new EventSplitter(visit.stages.settings.limits.responseBytes, visit.lease());
    let awaitsResponse = visit.pendingId !== undefined;
    for await (const chunk of this.#answer.body) {
      for (const event of splitter.feed(chunk)) await this.#pass(event);
      splitter.released();
      if (!awaitsResponse || visit.pendingId) continue;
      // Some servers leave a stream open after its response. Most end it, and then their connection can be kept.
      if (this.#dialect.stream === 'resumed') return;
      awaitsResponse = false;
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.#answer.call.abort(STOPPED), LINGER_MS);
    }
    if (visit.pendingId && this.#dialect.stream === 'call')
      throw new CutOff('the event stream ended before its response');
  }

  async #pass(incoming: IncomingEvent): Promise<void> {
    const visit = this.#visit;
    const event = await this.#dialect.event(incoming, await this.#judgeAgain());
    if (!event) return;
    this.#resumable ||= Boolean(event.id);
    if (event.data?.length) {
      visit.inspectedBytes += event.data.length;
      if (event.data.shadowed) await visit.stages.denier.shadow(visit, event.data.shadowed);
      this.#answer.call.extend();
      this.#open();
    } else if (visit.outlet.state === 'waiting') {
      const held = this.#held;
      this.#held = {
        id: event.id ?? held?.id,
        name: event.name,
        retry: event.retry ?? held?.retry,
        data: event.data ?? held?.data,
      };
      return;
    }
    visit.outlet.event(event);
    await visit.outlet.drained();
  }

  /** A binding may have changed, or the token run out, since the stream began. */
  async #judgeAgain(): Promise<Inspection> {
    const visit = this.#visit;
    if (Date.now() >= this.#expiresAt) {
      // Not a 401, which would have the client send a call again that has already run.
      this.#open();
      const canGoOn = this.#resumable || !visit.pendingId;
      throw canGoOn ? STOPPED : new Denial('token-invalid', { check: 'exp', reason: 'it expired within the stream' });
    }
    const { claim, surface } = this.#dialect;
    const before = visit.lastPrincipal;
    const principal = await visit.principal();
    if (principal.slice !== before?.slice) allowed(admit(visit.rulebook, principal, claim));
    return inspectionOf(visit.rulebook, principal, claim, surface);
  }

  get #expiresAt(): number {
    return this.#visit.identity?.expiresAt ?? 0;
  }

  #wakeIn(ms: number): void {
    this.#timer = setTimeout(() => this.#keepAlive(), Math.min(ms, this.#expiresAt - Date.now() + 1));
  }

  async #keepAlive(): Promise<void> {
    this.#wakeIn(KEEP_ALIVE_MS);
    try {
      await this.#judgeAgain();
      this.#open();
      this.#visit.outlet.event({});
    } catch (thrown) {
      clearTimeout(this.#timer);
      this.#answer.call.abort(thrown);
    }
  }

  #open(): void {
    const { outlet } = this.#visit;
    if (outlet.state !== 'waiting') return;
    outlet.open('events', this.#answer.status, Object.assign(this.#headers, this.#dialect.headers));
    if (this.#held) outlet.event(this.#held);
  }
}
