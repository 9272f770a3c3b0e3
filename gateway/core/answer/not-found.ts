import { Denial } from '../denial.ts';
import type { Json } from '../json.ts';
import type { Checked } from './checked.ts';
import type { Inspection } from './inspection.ts';

/** Throws if a JSON-RPC error's message, or the text of an `isError` result, says that a thing does not exist. */
export function hideNotFound(answer: Checked, { notFound }: Inspection): void {
  const found = notFoundText(answer, 'result', notFound.errorTexts);
  if (found !== undefined) throw new Denial('not-found', { reason: `the error holds "${found}"` });
}

/** Which of `errorTexts` a message's error holds, if any. A task's notification has its outcome under `params`. */
export function notFoundText(
  answer: Checked,
  under: 'result' | 'params',
  errorTexts: readonly string[],
): string | undefined {
  if (errorTexts.length === 0) return undefined;
  // A finished task holds its call's result or error inside its own result.
  const ofTask = answer.member(under, 'result');
  const texts = [
    answer.member('error', 'message')?.string,
    answer.member(under, 'error')?.get('message')?.string,
    answer.member(under, 'statusMessage')?.string,
    ...(answer.member(under, 'isError')?.raw === 'true' ? textsOf(answer.member(under, 'content')) : []),
    ...(ofTask?.get('isError')?.raw === 'true' ? textsOf(ofTask.get('content')) : []),
  ];
  return errorTexts.find((errorText) => texts.some((text) => text?.includes(errorText)));
}

function textsOf(content: Json | undefined): (string | undefined)[] {
  return content?.items.map((item) => item.get('text')?.string) ?? [];
}
