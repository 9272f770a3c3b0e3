import { advance, afterValue, type Container, isWord, type Phase } from './syntax.ts';

const STRING_STOP = /[^\x20\x21\x23-\x5b\x5d-\uffff]/g;

/**
 * Passes on a sequence of JSON documents up to its first syntax error, with `null` in place of each bare word.
 * The parser needs this in front of it for embedded JSON: it knows no `NaN` or `Infinity`, and when it throws it
 * drops the tokens that came before the error.
 */
export class ValidPrefix {
  readonly #outer: Container[] = [];
  #container: Container = 'none';
  #phase: Phase | 'broken' = 'value';
  #inKey = false;

  /** The part of `text` that continues the valid prefix. */
  take(text: string): string {
    let phase = this.#phase;
    if (phase === 'broken') return '';
    let passed = '';
    let from = 0;
    for (let at = 0; at < text.length; at++) {
      if (phase === 'string') {
        STRING_STOP.lastIndex = at;
        if (!STRING_STOP.test(text)) break;
        at = STRING_STOP.lastIndex - 1;
      }
      const next = this.#read(phase, text.charAt(at));
      this.#phase = next;
      if (next === 'broken') return passed + text.slice(from, at);
      // A minus is held back like a word, since it may begin "-Infinity".
      const held = next === 'minus' || isWord(next);
      if (held || isWord(phase)) {
        passed += held ? text.slice(from, at) : ' null ';
        from = at + 1;
      } else if (phase === 'minus') {
        passed += '-';
      }
      phase = next;
    }
    return passed + text.slice(from);
  }

  #read(phase: Phase, char: string): Phase | 'broken' {
    const outcome = advance(phase, char, this.#container);
    switch (outcome) {
      case 'open-object':
      case 'open-array':
        this.#outer.push(this.#container);
        this.#container = outcome === 'open-object' ? 'object' : 'array';
        return outcome === 'open-object' ? 'key-or-close' : 'value-or-close';
      case 'close':
        this.#container = this.#outer.pop() ?? 'none';
        return afterValue(this.#container);
      case 'past-number':
        return this.#read(afterValue(this.#container), char);
      case 'end':
        return this.#inKey ? 'colon' : afterValue(this.#container);
      default:
        if (phase === 'key' || phase === 'key-or-close') this.#inKey = outcome === 'string';
        if (phase === 'colon') this.#inKey = false;
        return outcome;
    }
  }
}
