import { Denial } from '../rules/denial.ts';
import type { Json } from '../rules/json.ts';
import type { Inspected } from './inspected.ts';
import type { Inspection } from './inspection.ts';

/** Throws if a JSON-RPC error's message, or the text of an `isError` result, says that a thing does not exist. */
export function hideNotFound(answer: Inspected, { notFound }: Inspection): void {
  if (notFound.errorTexts.length === 0) return;
  // A finished task holds its call's result or error inside its own result.
  const ofTask = answer.member('result', 'result');
  const texts = [
    answer.member('error', 'message')?.string,
    answer.member('result', 'error')?.get('message')?.string,
    answer.member('result', 'statusMessage')?.string,
    ...(answer.member('result', 'isError')?.raw === 'true' ? textsOf(answer.member('result', 'content')) : []),
    ...(ofTask?.get('isError')?.raw === 'true' ? textsOf(ofTask.get('content')) : []),
  ];
  const found = notFound.errorTexts.find((errorText) => texts.some((text) => text?.includes(errorText)));
  if (found !== undefined) throw new Denial('not-found', { reason: `the error holds "${found}"` });
}

function textsOf(content: Json | undefined): (string | undefined)[] {
  return content?.items.map((item) => item.get('text')?.string) ?? [];
}
