import type { Policy, Rule } from '../../../core/policy/policy.ts';
import type { Route } from '../../../core/policy/route.ts';
import { holdersOf, quote, subjectOf } from '../wording.ts';
import { about, type Change, canonical, narrows, widens } from './change.ts';
import { mayOverlap, nameOutline, type Outline, routeOutline, uriOutline } from './overlap.ts';

/** A way in that the policy declares: a tool, prompt, resource, route or passthrough. */
export interface Entry {
  readonly subject: string;
  /** What it is, said of its subject: "it", or one of its routes. */
  readonly what: string;
  readonly who: string;
  /** By which it may share a request with another. */
  readonly outline: Outline;
  readonly rule?: Rule;
  /** Fields of a route or resource that nothing here knows. An entry in which they differ is another entry. */
  readonly rest?: object;
}

export function passthroughSubject(route: Route): string {
  return `passthrough ${route.method} ${route.path}`;
}

/** Everything that a policy declares. Entries of different lists never meet the same request. */
function entryLists({ tools, prompts, resources, routes, passthrough, guest }: Policy): Entry[][] {
  return [
    [...tools.values(), ...prompts.values()].map((rule) => ({
      subject: subjectOf(rule),
      what: 'it',
      who: holdersOf(rule.classes, guest),
      outline: nameOutline(rule),
      rule,
    })),
    resources.map(({ template, rule, ...rest }) => ({
      subject: subjectOf(rule),
      what: 'it',
      who: holdersOf(rule.classes, guest),
      outline: uriOutline(rule.name),
      rule,
      rest,
    })),
    [
      ...routes.map(({ route, rule, ...rest }) => ({
        subject: subjectOf(rule),
        what: `the route ${quote(`${route.method} ${route.path}`)}`,
        who: holdersOf(rule.classes, guest),
        outline: routeOutline(route),
        rule,
        rest,
      })),
      ...passthrough.map(({ route, access, classes }) => ({
        subject: passthroughSubject(route),
        what: 'this uninspected route',
        who:
          access === 'public' ? 'all callers, with or without a token,' : `${holdersOf(classes, guest)} that hold "*"`,
        outline: routeOutline(route),
      })),
    ],
  ];
}

/** What was added, removed or moved past an entry that can match the same request. */
export function compareEntries(before: Policy, after: Policy): Change[] {
  const lists = entryLists(after);
  return entryLists(before).flatMap((old, index) => compareLists(old, lists[index] ?? []));
}

/** The rules that may match a request for `rule`. */
export function neighboursOf(rule: Rule, policy: Policy): Rule[] {
  return entryLists(policy).flatMap((entries) => {
    const own = entries.filter((entry) => entry.rule === rule);
    return entries.flatMap((other) => (other.rule && own.some((entry) => overlap(entry, other)) ? other.rule : []));
  });
}

function compareLists(before: readonly Entry[], after: readonly Entry[]): Change[] {
  const idOf = ({ subject, what, rest }: Entry) => canonical([subject, what, rest]);
  const oldPlaces = new Map(before.map((entry, place) => [idOf(entry), place]));
  const remaining = new Set(after.map(idOf));
  const added = after.filter((entry) => !oldPlaces.has(idOf(entry)));
  const removed = before.filter((entry) => !remaining.has(idOf(entry)));
  const kept = after.flatMap((entry) => {
    const oldPlace = oldPlaces.get(idOf(entry));
    return oldPlace === undefined ? [] : { ...entry, oldPlace };
  });
  return [
    ...added.flatMap(({ subject, who, what }) => about(subject, [widens(`added: ${who} gain ${what}`)])),
    ...removed.flatMap((entry) => {
      const heir = after.find((other) => overlap(entry, other));
      const finding = heir
        ? widens(`removed, but requests for ${entry.what} may still match ${quote(heir.subject)}, without these checks`)
        : narrows(`removed: ${entry.who} lose ${entry.what}`);
      return about(entry.subject, [finding]);
    }),
    ...kept.flatMap((entry, place) => {
      const passed = kept.find((other, at) => at > place && other.oldPlace < entry.oldPlace && overlap(entry, other));
      if (!passed) return [];
      return about(entry.subject, [
        widens(`${entry.what} now comes before ${quote(passed.subject)}, which may match the same request`),
      ]);
    }),
  ];
}

function overlap(a: Entry, b: Entry): boolean {
  return mayOverlap(a.outline, b.outline);
}
