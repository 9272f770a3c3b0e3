import { useMemo } from 'preact/hooks';
import type { GrantPath } from '../../api.ts';
import { counted } from '../parts/text.tsx';
import { drawPaths, type Edge } from './graph-layout.ts';

/** The grant graph as a picture. The tables beside it say the same in words. */
export function GrantGraph({ paths, focus }: { paths: readonly GrantPath[]; focus: string | undefined }) {
  const { width, height, nodes, edges, omitted } = useMemo(
    () => drawPaths(paths, focus),
    [JSON.stringify(paths), focus],
  );
  if (nodes.length === 0) return null;
  return (
    <figure class="graph">
      <svg width={width} height={height} aria-label="The grant graph">
        <marker id="arrow" viewBox="0 0 8 8" refX={8} refY={4} markerWidth={7} markerHeight={7} orient="auto">
          <path d="M0 0 8 4 0 8z" />
        </marker>
        {edges.map((edge, index) => (
          <path key={index} class={edge.nests ? 'edge nests' : 'edge'} d={curve(edge)} marker-end="url(#arrow)" />
        ))}
        {edges.map(({ x, y, label }, index) => (
          <text key={`label ${index}`} class="edge-label" x={x} y={y}>
            {label}
          </text>
        ))}
        {nodes.map(({ href, kind, title, label, x, y, width, height }) => (
          <a key={href} href={href} class={`node-${kind}`}>
            <title>{title}</title>
            <rect x={x - width / 2} y={y - height / 2} width={width} height={height} rx={kind === 'subject' ? 14 : 5} />
            <text x={x} y={y}>
              {label}
            </text>
          </a>
        ))}
      </svg>
      {omitted > 0 && <figcaption class="note">The picture leaves out {counted(omitted, 'more path')}.</figcaption>}
    </figure>
  );
}

/** Joins the points with curves that leave and arrive level. */
function curve({ points }: Edge): string {
  return points
    .map(({ x, y }, index) => {
      const from = points[index - 1];
      const middle = from && (from.x + x) / 2;
      return from ? `C${middle} ${from.y} ${middle} ${y} ${x} ${y}` : `M${x} ${y}`;
    })
    .join('');
}
