import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { lacks } from '../deploy/programs.ts';
import { Gitea } from '../support/gitea.ts';
import { fence, JUNK, shippedPolicy } from '../support/real-server.ts';
import { until } from '../support/waiting.ts';

const OWN = '/api/v1/repos/alpha/app';
const VAULT = '/api/v1/repos/beta/vault';
/** Gitea itself lets alpha read this one and open issues in it, so only the gateway stands in the way. */
const PUBLIC = '/api/v1/repos/beta/site';
/** The first label, milestone and comment are in beta's vault. */
const BETAS = 1;

const base64 = (text) => Buffer.from(text).toString('base64');

describe.skipIf(lacks('gitea'))('policies/gitea.yaml, before Gitea', () => {
  let server;
  let api;
  let before;

  beforeAll(async () => {
    server = new Gitea();
    await server.start();
    for (const username of ['alpha', 'beta']) {
      const user = { username, email: `${username}@example.com`, password: randomUUID(), must_change_password: false };
      await server.direct('POST /api/v1/admin/users', user);
    }
    for (const [owner, name] of [
      ['beta', 'vault'],
      ['beta', 'site'],
      ['alpha', 'app'],
    ]) {
      const post = (path, body) => server.direct(`POST /api/v1/${path}?sudo=${owner}`, body);
      const title = owner === 'beta' ? 'Secret' : 'Plan';
      await post('user/repos', { name, description: title, private: name !== 'site', auto_init: true });
      await post(`repos/${owner}/${name}/labels`, { name: title, color: '#ff0000' });
      await post(`repos/${owner}/${name}/milestones`, { title });
      await post(`repos/${owner}/${name}/issues`, { title });
      await post(`repos/${owner}/${name}/issues/1/comments`, { body: title });
    }
    api = await fence(server, shippedPolicy('gitea'), 'code issues', { acme: ['alpha=write'], beta: ['beta=write'] });
    before = await betasRows();
  });

  afterAll(() => Promise.all([api?.site.close(), server?.close()]));

  function betasRows() {
    const parts = ['issues?state=all', 'issues/1/timeline', 'labels', 'milestones', 'branches'];
    return Promise.all([VAULT, PUBLIC].flatMap((repo) => parts.map((part) => server.direct(`GET ${repo}/${part}`))));
  }

  const expectUnchanged = async () => expect(await betasRows()).toEqual(before);
  const names = (repos) => repos.map(({ full_name }) => full_name).sort();

  test('lists and searches hold own repositories only, though Gitea shows public and shared ones', async () => {
    await server.direct(`PUT ${PUBLIC}/collaborators/alpha`, { permission: 'write' });
    expect(names(await server.direct('GET /api/v1/user/repos?sudo=alpha'))).toContain('beta/site');
    expect(names(await api.ok('acme', 'GET /api/v1/user/repos'))).toEqual(['alpha/app']);
    expect(names((await api.ok('acme', 'GET /api/v1/repos/search')).data)).toEqual(['alpha/app']);
    expect(names((await api.ok('beta', 'GET /api/v1/repos/search')).data)).toEqual(['beta/site', 'beta/vault']);
  });

  test.each(['vault', 'site', 'zebra'])("a search for %s does not show whether one of beta's matches", async (q) => {
    const { status, headers, json } = await api.send('acme', `GET /api/v1/repos/search?q=${q}`);
    expect([status, json(), headers['x-total-count']]).toEqual([200, { ok: true, data: [] }, undefined]);
  });

  test.each([
    ['acme', 'alpha'],
    ['beta', 'beta'],
  ])('%s works on a repository, its files and its issues', async (subject, owner) => {
    const ok = (...asked) => api.ok(subject, ...asked);
    const repo = `/api/v1/repos/${owner}/work`;
    await ok('POST /api/v1/user/repos', { name: 'work', private: true, auto_init: true });
    expect(await ok(`GET ${repo}`)).toMatchObject({ full_name: `${owner}/work` });

    const [file, branch] = [`${repo}/contents/docs/Q1%20plan.md`, 'fix/plan'];
    await ok(`POST ${repo}/branches`, { new_branch_name: branch });
    const made = await ok(`POST ${file}`, { branch, content: base64('one') });
    const { content } = await ok(`PUT ${file}`, { branch, content: base64('two'), sha: made.content.sha });
    expect(await ok(`GET ${file}?ref=${branch}`)).toMatchObject({ content: base64('two') });
    await ok(`DELETE ${file}`, { branch, sha: content.sha });
    expect(await ok(`GET ${repo}/branches/${branch}`)).toMatchObject({ name: branch });
    expect(await ok(`GET ${repo}/commits?sha=${branch}`)).toHaveLength(4);
    expect(await ok(`GET ${repo}/contents`)).toMatchObject([{ name: 'README.md' }]);

    const body = '{"owner": "someone", "stream": "stderr"}';
    await ok(`POST ${repo}/issues`, { title: 'Bug', body });
    await ok(`PATCH ${repo}/issues/1`, { state: 'closed' });
    expect(await ok(`GET ${repo}/issues?state=closed`)).toMatchObject([{ body, user: { login: owner } }]);
    const { id } = await ok(`POST ${repo}/issues/1/comments`, { body: 'Fixed' });
    await ok(`PATCH ${repo}/issues/comments/${id}`, { body });
    expect(await ok(`GET ${repo}/issues/1/comments`)).toMatchObject([{ body }]);
    await ok(`DELETE ${repo}/issues/comments/${id}`);
    expect(await ok(`GET ${repo}/issues/1`)).toMatchObject({ comments: 0 });
    await expectUnchanged();
  });

  test("?sudo= outranks the gateway's header at Gitea, and is denied", async () => {
    const direct = await fetch(`${server.url}/api/v1/user?sudo=beta`, {
      headers: { ...server.headers, sudo: 'alpha' },
    });
    expect(await direct.json()).toMatchObject({ login: 'beta' });
    expect(await api.outcome('acme', 'POST /api/v1/user/repos?sudo=beta', { name: 'planted' })).toBe(
      'argument-not-accepted',
    );
    await expect(server.direct('GET /api/v1/repos/beta/planted')).rejects.toThrow('404');
  });

  test("a caller's Sudo header is replaced", async () => {
    const made = await api.ok('acme', 'POST /api/v1/user/repos', { name: 'mine' }, { sudo: 'beta' });
    expect(made.full_name).toBe('alpha/mine');
  });

  const REFUSED = {
    'argument-outside-slice': [
      [`GET ${VAULT}`],
      [`GET ${PUBLIC}`],
      ['GET /api/v1/repos/BETA/site/issues'],
      ['GET /api/v1/repos/%62eta/site/issues/1'],
      [`GET ${PUBLIC}/contents/README.md`],
      [`GET ${PUBLIC}/issues/1/comments`],
      ['GET /api/v1/repos/issues/search'],
      [`POST ${PUBLIC}/issues`, { title: 'x' }],
      [`POST ${PUBLIC}/issues/1/comments`, { body: 'x' }],
      [`PATCH ${VAULT}/issues/1`, { state: 'closed' }],
      [`POST ${VAULT}/branches`, { new_branch_name: 'x' }],
      [`POST ${VAULT}/contents/x`, { content: '' }],
      [`DELETE ${VAULT}/issues/comments/${BETAS}`],
    ],
    'argument-not-accepted': [
      ['GET /api/v1/user/repos?sudo=beta'],
      ['GET /api/v1/user/repos?%73udo=beta'],
      ['GET /api/v1/user/repos?SUDO=gateway'],
      [`GET /api/v1/user/repos?${JUNK}&sudo=beta`],
      ['GET /api/v1/user/repos?access_token=x'],
      ['GET /api/v1/repos/search?uid=3'],
      [`GET ${OWN}/issues?created_by=beta`],
      [`POST ${OWN}/issues?sudo=beta`, { title: 'x' }],
      [`POST ${OWN}/issues`, { title: 'x', sudo: 'beta' }],
      [`POST ${OWN}/issues`, { title: 'x', assignees: ['beta'] }],
      [`POST ${OWN}/contents/x`, { content: '', author: { name: 'beta', email: 'beta@example.com' } }],
      [`POST ${OWN}/contents/x`, { content: '', Committer: { name: 'beta', email: 'beta@example.com' } }],
    ],
    undeclared: [
      ['GET /api/v1/repositories/1'],
      ['GET /api/v1/users/beta/repos'],
      ['GET /api/v1/admin/users'],
      ['POST /api/v1/admin/users/beta/repos', { name: 'x' }],
      [`POST ${OWN}/transfer`, { new_owner: 'beta' }],
      [`POST ${OWN}/forks`, { organization: 'beta' }],
      [`POST ${OWN}/issues/1/blocks`, { owner: 'beta', repo: 'site', index: 1 }],
      [`POST ${OWN}/pulls`, { head: 'beta:main', base: 'main', title: 'x' }],
      [`GET ${OWN}/compare/main...beta/site:main`],
      [`DELETE ${VAULT}`],
      ['GET /beta/site/raw/branch/main/README.md'],
    ],
  };

  describe.each(Object.entries(REFUSED))('acme is denied as %s', (cause, requests) => {
    const rows = requests.map(([request, body]) => [request.slice(0, 70), body ?? '', request]);
    test.each(rows)('%s %j', async (_, body, request) => {
      expect(await api.outcome('acme', request, body || undefined)).toBe(cause);
    });

    test("and beta's rows are as they were", expectUnchanged);
  });

  test.each([
    [`GET ${PUBLIC}/issues?owner=alpha`, ''],
    [`POST ${PUBLIC}/issues`, { owner: 'alpha', title: 'x' }],
    ['GET /api/v1/user/repos?page=1;sudo=beta', ''],
    ['GET /api/v1/repos/alpha/../beta/site', ''],
    ['GET /api/v1/repos/alpha/..%2Fbeta%2Fsite/commits', ''],
    ['GET /api/v1/repos/alpha%2F..%2Fbeta/site/commits', ''],
    ['GET /api/v1/repos/alpha/..%252Fbeta%252Fsite/commits', ''],
    ['GET /api/v1/repos//beta/site', ''],
    [`GET ${OWN}/contents/..%2F..%2F..%2Fbeta%2Fsite%2Fcontents%2FREADME.md`, ''],
    [`GET ${OWN}/contents/README.md?ref=beta/vault:main`, ''],
    [`GET ${OWN}/commits?sha=../../beta/vault.git/HEAD`, ''],
    [`POST ${OWN}/branches`, { new_branch_name: 'x', old_ref_name: 'beta/vault:main' }],
    ['POST /api/v1/user/repos', { name: '../beta/planted' }],
    [`PATCH ${OWN}/issues/comments/${BETAS}`, { body: 'x' }],
    [`DELETE ${OWN}/issues/comments/${BETAS}`, ''],
    [`PATCH ${OWN}/issues/1`, { milestone: BETAS }],
  ])('%s %j fails, at the gateway or at Gitea', async (request, body) => {
    const { status, text } = await api.send('acme', request, body || undefined);
    expect(status).toBeGreaterThanOrEqual(400);
    expect(text).not.toContain('Secret');
  });

  test("those failures leave beta's rows as they were", expectUnchanged);

  test('a form, in which Gitea would read sudo too, is refused', async () => {
    const form = { 'content-type': 'application/x-www-form-urlencoded' };
    expect(await api.outcome('acme', 'POST /api/v1/user/repos', 'name=planted&sudo=beta', form)).toBe(415);
  });

  test("a new issue does not take beta's label or milestone", async () => {
    const issue = await api.ok('acme', `POST ${OWN}/issues`, { title: 'x', labels: [BETAS], milestone: BETAS });
    expect(issue).toMatchObject({ labels: [], milestone: null });
    await expectUnchanged();
  });

  describe("prose that names one of beta's issues", () => {
    const isClosed = async (issue) => (await server.direct(`GET ${issue}`)).state === 'closed';

    test('does nothing to a private one, from a comment or a commit', async () => {
      await api.ok('acme', `POST ${OWN}/issues/1/comments`, { body: 'See beta/vault#1' });
      // Gitea acts on a commit's references later, and in order.
      const message = 'closes beta/vault#1, closes #1';
      await api.ok('acme', `POST ${OWN}/contents/a`, { content: '', message });
      await until(() => isClosed(`${OWN}/issues/1`), 100);
      await expectUnchanged();
    });

    test("adds a line to a public one's timeline, as the policy's comment warns", async () => {
      await api.ok('acme', `POST ${OWN}/issues/1/comments`, { body: 'See beta/site#1' });
      expect((await server.direct(`GET ${PUBLIC}/issues/1/timeline`)).at(-1)).toMatchObject({ type: 'comment_ref' });
    });

    test('closes a private one when the administrator commits, which is why the policy sends Sudo', async () => {
      await server.direct(`POST ${OWN}/contents/b`, { content: '', message: 'closes beta/vault#1' });
      await until(() => isClosed(`${VAULT}/issues/1`), 100);
    });
  });
});
