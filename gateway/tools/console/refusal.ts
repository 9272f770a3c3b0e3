import { z } from 'zod';

/** A request that the console will not serve. Its message is for the operator. */
export class Refusal extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** A request's input in its precise type, or a 400. */
export function parseInput<T>(schema: z.ZodType<T>, input: unknown): T {
  const { data, error } = schema.safeParse(input);
  if (error)
    throw new Refusal(400, error.issues.map(({ path, message }) => `${z.core.toDotPath(path)}: ${message}`).join('; '));
  return data;
}
