import { afterAll, expect } from 'vitest';
import { InputError } from '../../gateway/config/input-error.ts';
import { loadPolicy } from '../../gateway/config/policy-file.ts';
import { Site } from '../support/site.ts';

/** A temporary folder for one test file. */
export function scratch() {
  const site = new Site();
  afterAll(() => site.close());
  /** Writes text, bytes or a value as YAML, and gives the path. */
  const file = (content, name = 'file.yaml') => {
    site.write(name, content);
    return site.path(name);
  };
  return {
    site,
    file,
    /** Loads a policy with these keys, and the classes `a` and `b`. */
    policy: (keys) => loadPolicy(file({ version: 1, classes: ['a', 'b'], ...keys })),
    /** The message with which `load` refuses, without the folder. */
    refusal(load) {
      try {
        load();
      } catch (error) {
        expect(error).toBeInstanceOf(InputError);
        return error.message.replaceAll(site.path('/'), '');
      }
      throw new Error('it was accepted');
    },
  };
}
