// Bundles the console's pages into dist/, so that the package needs none of their libraries at run time.
import { readFileSync } from 'node:fs';
import { build } from 'esbuild';

const LIBRARIES = ['preact', '@dagrejs/dagre', '@dagrejs/graphlib'];
const licences = LIBRARIES.map((name) => `${name}\n\n${readFileSync(`node_modules/${name}/LICENSE`, 'utf8')}`);

await build({
  entryPoints: ['main.tsx', 'styles/main.css', 'index.html', 'icon.svg'].map(
    (file) => `gateway/tools/console/ui/${file}`,
  ),
  entryNames: '[name]',
  outdir: 'dist/tools/console/assets',
  loader: { '.html': 'copy', '.svg': 'copy' },
  banner: { js: `/*!\n${licences.join('\n')}*/` },
  legalComments: 'none',
  format: 'esm',
  bundle: true,
  minify: true,
});
