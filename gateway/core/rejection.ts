/** JSON-RPC's codes for a message that cannot be read, and MCP's for a header that disagrees with it. */
export const RPC_CODES = { parse: -32700, invalid: -32600, headerMismatch: -32020, internal: -32603 } as const;

const CLASSES = {
  400: 'bad-request',
  413: 'request-too-large',
  415: 'unsupported-media-type',
  503: 'unavailable',
} as const;

/**
 * A request that cannot be taken as it is, or not just now. It is no denial: it says what is wrong, because that
 * depends on the request's form or the gateway's load and never on rows.
 */
export class Rejection {
  readonly status: keyof typeof CLASSES;
  readonly class: string;
  readonly message: string;
  readonly rpcCode: number;

  constructor(status: keyof typeof CLASSES, message: string, rpcCode?: number) {
    this.status = status;
    this.class = CLASSES[status];
    this.message = message;
    this.rpcCode = rpcCode ?? (status === 503 ? RPC_CODES.internal : RPC_CODES.invalid);
  }
}

export const OLD_TRANSPORT = new Rejection(
  400,
  'The HTTP+SSE transport of MCP 2024-11-05 is not supported. Use Streamable HTTP.',
);
