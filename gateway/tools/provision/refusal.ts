import { STATUS_CODES } from 'node:http';

/** An answer, before it is written. */
export interface Reply {
  readonly status: number;
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: object | string;
}

export const PROBLEM_TYPE = 'application/problem+json';

/** A request that is not carried out. The message goes to the caller, and says what to do. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    detail: string,
    readonly headers: Readonly<Record<string, string>> = {},
  ) {
    super(detail);
  }

  /** RFC 9457. */
  get reply(): Reply {
    const { status, message: detail } = this;
    const body = { type: 'about:blank', title: STATUS_CODES[status], status, detail };
    return { status, headers: { ...this.headers, 'content-type': PROBLEM_TYPE }, body };
  }
}
