import { Denial } from '../../core/denial.ts';

/** The upstream failed. It gets a ref like a denial, but the caller is told that it was no refusal. */
export class UpstreamFailure extends Denial {
  readonly status: number;
  readonly headers: Readonly<Record<string, string>>;

  constructor(status: number, reason: string, headers: Readonly<Record<string, string>> = {}) {
    super('upstream-error', { reason });
    this.status = status;
    this.headers = headers;
  }
}

/** A socket error's code, or its message: both are safe to log. */
export function describeError(error: Error): string {
  return (error as NodeJS.ErrnoException).code ?? error.message;
}
