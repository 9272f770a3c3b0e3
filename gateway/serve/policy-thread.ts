import { parentPort, workerData } from 'node:worker_threads';
import { InputError } from '../config/input-error.ts';
import { type PolicyFile, policySchema } from '../config/policy-schema.ts';
import { openYamlFile } from '../config/yaml-file.ts';

// The thread in which `LivePolicy` has a large file parsed and validated, since neither can be done in steps.

export type Reading = { readonly data: PolicyFile; readonly bytes: Buffer } | { readonly problem: string };

function read(file: string): Reading {
  try {
    const { data, bytes } = openYamlFile(file, policySchema);
    return { data, bytes };
  } catch (error) {
    if (error instanceof InputError) return { problem: error.message };
    throw error;
  }
}

parentPort?.postMessage(read(workerData as string));
