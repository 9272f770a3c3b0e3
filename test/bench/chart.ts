/** Draws requests a second as an SVG bar chart, with each group on its own scale. */
const SERIES = [
  ['rowfence', 'rowfence', '#2563eb'],
  ['haproxy', 'HAProxy', '#94a3b8'],
  ['oauth2Proxy', 'oauth2-proxy', '#cbd5e1'],
];
const [WIDTH, LEFT, LONGEST, BAR, GROUP] = [720, 170, 380, 18, 72];

/** Each group has a `label`, and a value for each series. */
export function chart(title, groups) {
  const text = (x, y, words, more = '') => `<text x="${x}" y="${y}"${more}>${words}</text>`;
  const bars = groups.flatMap((group, index) => {
    const top = 66 + index * GROUP;
    const scale = LONGEST / Math.max(...SERIES.map(([key]) => group[key]));
    return [
      text(16, top + BAR + 13, group.label),
      ...SERIES.flatMap(([key, name, colour], row) => {
        const [y, length] = [top + row * BAR, Math.round(group[key] * scale)];
        return [
          `<rect x="${LEFT}" y="${y}" width="${length}" height="${BAR - 3}" fill="${colour}"/>`,
          text(LEFT + length + 6, y + 12, `${name} ${Math.round(group[key]).toLocaleString('en')}`),
        ];
      }),
    ];
  });
  const size = `width="${WIDTH}" height="${66 + groups.length * GROUP}"`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="sans-serif" font-size="12" fill="#0f172a">`,
    `<title>${title}</title>`,
    `<rect ${size} fill="#fff"/>`,
    text(16, 26, title, ' font-size="14" font-weight="bold"'),
    text(16, 46, 'Neither peer reads the response, and HAProxy does not cache a verified token.'),
    ...bars,
    '</svg>\n',
  ].join('\n');
}
