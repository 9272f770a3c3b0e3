/**
 * Bad usage or a bad file. The message says what is wrong, where, and what to do next; a command prints it as it
 * is and exits with status 2.
 */
export class InputError extends Error {}
