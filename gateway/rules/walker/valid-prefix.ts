type Between = 'value' | 'value-or-close' | 'key' | 'key-or-close' | 'colon' | 'comma-or-close';
type InNumber = 'minus' | 'zero' | 'integer' | 'point' | 'fraction' | 'e' | 'sign' | 'exponent';
type State = Between | InNumber | 'string' | 'escape' | 'hex' | 'word' | 'broken';

const WORDS = ['true', 'false', 'null', 'NaN', 'Infinity'];
const STRING_STOP = /[^\x20\x21\x23-\x5b\x5d-\uffff]/g;

/**
 * Passes on a sequence of JSON documents up to its first syntax error, with `null` in place of each bare word.
 * The parser needs this in front of it for embedded JSON: it knows no `NaN` or `Infinity`, and when it throws it
 * drops the tokens that came before the error.
 */
export class ValidPrefix {
  readonly #closers: string[] = [];
  #state: State = 'value';
  #inKey = false;
  #hexLeft = 0;
  #wordLeft = '';

  /** The part of `text` that continues the valid prefix. */
  take(text: string): string {
    let passed = '';
    let from = 0;
    for (let at = 0; at < text.length && this.#state !== 'broken'; at++) {
      const before = this.#state;
      if (before === 'string') {
        STRING_STOP.lastIndex = at;
        if (!STRING_STOP.test(text)) break;
        at = STRING_STOP.lastIndex - 1;
      }
      const after = this.#next(text.charAt(at));
      this.#state = after;
      if (after === 'broken') return passed + text.slice(from, at);
      if (after === 'minus' || after === 'word' || before === 'word') {
        // A minus is held back too, since it may begin "-Infinity".
        passed += text.slice(from, at) + (before === 'word' && after !== 'word' ? ' null ' : '');
        from = at + 1;
      } else if (before === 'minus') {
        passed += '-';
      }
    }
    return this.#state === 'broken' ? '' : passed + text.slice(from);
  }

  #next(char: string): State {
    switch (this.#state) {
      case 'string':
        if (char === '"') return this.#inKey ? 'colon' : this.#afterValue();
        return char === '\\' ? 'escape' : 'broken';
      case 'escape':
        this.#hexLeft = 4;
        if (char === 'u') return 'hex';
        return '"\\/bfnrt'.includes(char) ? 'string' : 'broken';
      case 'hex':
        if (!'0123456789abcdefABCDEF'.includes(char)) return 'broken';
        return --this.#hexLeft > 0 ? 'hex' : 'string';
      case 'word':
        if (char !== this.#wordLeft[0]) return 'broken';
        this.#wordLeft = this.#wordLeft.slice(1);
        return this.#wordLeft ? 'word' : this.#afterValue();
      case 'minus':
        return char === 'I' || isDigit(char) ? this.#startValue(char) : 'broken';
      case 'integer':
      case 'zero':
        if (isDigit(char) && this.#state === 'integer') return 'integer';
        return char === '.' ? 'point' : this.#afterDigits(char);
      case 'point':
        return isDigit(char) ? 'fraction' : 'broken';
      case 'fraction':
        return isDigit(char) ? 'fraction' : this.#afterDigits(char);
      case 'e':
        if (char === '+' || char === '-') return 'sign';
        return isDigit(char) ? 'exponent' : 'broken';
      case 'sign':
        return isDigit(char) ? 'exponent' : 'broken';
      case 'exponent':
        return isDigit(char) ? 'exponent' : this.#between(this.#afterValue(), char);
      case 'broken':
        return 'broken';
      default:
        return this.#between(this.#state, char);
    }
  }

  #between(state: Between, char: string): State {
    if (char === ' ' || char === '\n' || char === '\r' || char === '\t') return state;
    const closer = this.#closers.at(-1);
    if (char === closer && state.endsWith('close')) {
      this.#closers.pop();
      return this.#afterValue();
    }
    switch (state) {
      case 'key':
      case 'key-or-close':
        this.#inKey = true;
        return char === '"' ? 'string' : 'broken';
      case 'colon':
        return char === ':' ? 'value' : 'broken';
      case 'comma-or-close':
        if (char !== ',') return 'broken';
        return closer === '}' ? 'key' : 'value';
      default:
        return this.#startValue(char);
    }
  }

  #startValue(char: string): State {
    this.#inKey = false;
    if (char === '"') return 'string';
    if (char === '-') return 'minus';
    if (isDigit(char)) return char === '0' ? 'zero' : 'integer';
    if (char === '{' || char === '[') {
      this.#closers.push(char === '{' ? '}' : ']');
      return char === '{' ? 'key-or-close' : 'value-or-close';
    }
    this.#wordLeft = WORDS.find((word) => word[0] === char)?.slice(1) ?? '';
    return this.#wordLeft ? 'word' : 'broken';
  }

  #afterDigits(char: string): State {
    return char === 'e' || char === 'E' ? 'e' : this.#between(this.#afterValue(), char);
  }

  #afterValue(): Between {
    return this.#closers.length > 0 ? 'comma-or-close' : 'value';
  }
}

function isDigit(char: string): boolean {
  return char >= '0' && char <= '9';
}
