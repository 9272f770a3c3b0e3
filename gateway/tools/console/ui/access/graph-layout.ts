import { type EdgeLabel, Graph, type GraphLabel, layout, type NodeLabel, type Point } from '@dagrejs/dagre';
import { EVERYTHING } from '../../../../core/access/names.ts';
import type { GrantPath } from '../../api.ts';
import { visible } from '../parts/text.tsx';
import { linkTo } from '../place.ts';
import { holderLink } from './grants.tsx';

const MOST_NODES = 40;
const MOST_CHARACTERS = 32;
/** Labels are monospaced, so their width is known without measuring. */
const CHARACTER_WIDTH = 7.3;

export interface Box extends Point {
  readonly label: string;
  readonly width: number;
  readonly height: number;
}

export interface Node extends Box {
  readonly href: string;
  readonly title: string;
  readonly kind: 'subject' | 'name' | 'focus';
}

export interface Edge extends Box {
  readonly points: readonly Point[];
  /** It is no grant: one name lies under the other. */
  readonly nests: boolean;
}

export interface Picture {
  readonly width: number;
  readonly height: number;
  readonly nodes: readonly Node[];
  readonly edges: readonly Edge[];
  /** How many paths did not fit. */
  readonly omitted: number;
}

/** Joins paths into one graph, from left to right. Each path of a subject is tied to `focus`, if there is one. */
export function drawPaths(paths: readonly GrantPath[], focus: string | undefined): Picture {
  const graph = new Graph<GraphLabel, NodeLabel, EdgeLabel>({ multigraph: true }).setGraph({
    rankdir: 'LR',
    nodesep: 12,
    ranksep: 44,
    marginx: 16,
    marginy: 16,
  });
  const node = (href: string, text: string, kind: Node['kind']) => {
    graph.setNode(href, { href, title: visible(text), kind, ...box(text, 24, 28) });
    return href;
  };
  const nameNode = (name: string) => node(linkTo('access', { name }), name, name === focus ? 'focus' : 'name');
  const edge = (from: string, to: string, text: string, nests = false) =>
    graph.setEdge(from, to, { nests, labelpos: 'c', ...box(text, 6, 16) }, text);

  let omitted = 0;
  for (const { holder, steps } of paths) {
    if (graph.nodeCount() + steps.length > MOST_NODES) {
      omitted++;
      continue;
    }
    let from = holder && node(holderLink(holder), holder.subject, 'subject');
    let last = '';
    for (const { name, capability, role = last } of steps) {
      if (from) edge(from, nameNode(name), role === last ? capability : `${capability}, by ${role}`);
      [from, last] = [nameNode(name), name];
    }
    if (from && holder && focus !== undefined && last !== focus) {
      edge(from, nameNode(focus), last === EVERYTHING || focus.startsWith(last) ? 'covers' : 'part of', true);
    }
  }
  layout(graph);
  const { width = 0, height = 0 } = graph.graph();
  const nodes = graph.nodes().map((id) => graph.node(id) as NodeLabel & Node);
  return { width, height, nodes, edges: graph.edges().map((id) => graph.edge(id) as EdgeLabel & Edge), omitted };
}

function box(text: string, padding: number, height: number): Omit<Box, 'x' | 'y'> {
  const characters = [...visible(text)];
  const shown = characters.length > MOST_CHARACTERS ? [...characters.slice(0, MOST_CHARACTERS - 1), '…'] : characters;
  return { label: shown.join(''), width: shown.length * CHARACTER_WIDTH + padding, height };
}
