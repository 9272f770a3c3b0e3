import type { Command } from 'commander';
import { registerApply } from '../identity/apply.ts';
import { registerEnroll, registerRevoke } from '../identity/enroll.ts';
import { registerAmendments } from '../identity/grant.ts';
import { registerExport, registerLists } from '../identity/list.ts';
import { registerVerify } from '../identity/verify.ts';
import { withExample } from '../options.ts';

export function register(program: Command): void {
  const identity = program.command('identity').description('grant streams to subjects, and audit those grants');
  withExample(identity, 'rowfence identity enroll --subject acme --actor dana --stream alpha');
  registerEnroll(identity);
  registerAmendments(identity);
  registerRevoke(identity);
  registerApply(identity);
  registerLists(identity);
  registerExport(identity);
  registerVerify(identity);
}
