import { expect, onTestFinished, test } from 'vitest';
import { launchBrowser, NO_BROWSER } from '../../support/browser.ts';
import { Site } from '../../support/site.ts';
import { startConsole } from './harness.ts';

const POLICY = `
version: 1
classes: [a]
tools:
  edit:
    classes: [a]
    needs: write
    accepts: [title, "<img src=x>"]
    owner: { get: "/comments/{id}", at: /postId, optional: true, then: { get: "/posts/{found}", at: /org } }
    each: { row: /items/*, at: /parent, like: "orgs/{name}", else: drop, remove: [/total] }
    inject: { argument: org_id, as: integer }
    watch: [{ key: path, like: "/data/{name}/*" }]
    require: ["{owner}/{repo}"]
    arguments: { mode: [a, b] }
`;

test.skipIf(NO_BROWSER)("the Policy page shows a rule's fences, as text", async () => {
  const site = await Site.create({ policy: POLICY });
  onTestFinished(() => site.close());
  const [running, browser] = await Promise.all([startConsole(site), launchBrowser()]);
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  await page.goto(running.url);
  await page.getByRole('link', { name: 'Policy', exact: true }).click();

  expect((await page.getByLabel('Fences of edit').innerText()).split('\n')).toEqual(
    [
      ['accepts', '"title", "<img src=x>"'],
      ['owner', '"/postId" of "GET /comments/{id}", then "/org" of "GET /posts/{found}", if the argument is given'],
      ['each', '"/parent" like "orgs/{name}" of each row at "/items/*", else it is dropped, and "/total" removed'],
      ['inject', 'the slice in "org_id", as integers'],
      ['require', '"{owner}/{repo}"'],
      ['arguments', '"mode" is "a" or "b"'],
    ].flat(),
  );
  const table = await page.getByRole('region', { name: 'Tools', exact: true }).innerText();
  expect(table).toContain('path like "/data/{name}/*"');
  expect(table).toContain('a look-up, a filter, dropping rows');
});
