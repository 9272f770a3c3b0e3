/** What a verified token says. It names classes, never rows. */
export interface Caller {
  readonly issuer: string;
  /** The value that picks the binding. */
  readonly subject: string;
  /** The token's `sub`, which tells apart the people who share a subject. */
  readonly sub: string | undefined;
  /** As the token lists them, less the issuer's prefix. The policy may know none of them. */
  readonly classes: readonly string[];
  /** A legal branch. */
  readonly scopePrefix: string | undefined;
  /** `act.sub`, else `actor`: attribution, not proof. */
  readonly actor: string | undefined;
  /** When the token stops being accepted, in milliseconds since the epoch. */
  readonly expiresAt: number;
}
