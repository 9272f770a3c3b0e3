import { InMemoryTaskStore } from '@modelcontextprotocol/sdk/experimental/tasks/stores/in-memory.js';
import { CallToolResultSchema, CreateTaskResultSchema } from '@modelcontextprotocol/sdk/types.js';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { expectNoLeak, FOREIGN, OPEN, rows, useSdk } from '../support/sdk-rig.ts';

const rig = useSdk({ tools: { report: { ...OPEN, watch: ['project'] } } });

describe.each(['1.x with sessions and event streams', '1.x stateless with JSON'])('a task on %s', (server) => {
  /** Serves one tool that runs as a task, until the test calls `finish`. */
  function serveReport() {
    const taskStore = new InMemoryTaskStore();
    onTestFinished(() => taskStore.cleanup());
    const report = {};
    const handlers = {
      async createTask({ taskStore: store }) {
        const task = await store.createTask({ ttl: 60_000, pollInterval: 20 });
        report.taskId = task.taskId;
        // The request's own store also notifies the client, which a server can do only in a session.
        const finisher = server.includes('sessions') ? store : taskStore;
        report.finish = (result) => finisher.storeTaskResult(task.taskId, 'completed', result);
        return { task };
      },
      getTask: ({ taskId, taskStore: store }) => store.getTask(taskId),
      getTaskResult: ({ taskId, taskStore: store }) => store.getTaskResult(taskId),
    };
    const capabilities = { tasks: { list: {}, cancel: {}, requests: { tools: { call: {} } } } };
    rig.deploy(server, (mcp) => mcp.experimental.tasks.registerToolTask('report', {}, handlers), {
      capabilities,
      taskStore,
    });
    return report;
  }

  async function startTask() {
    const report = serveReport();
    const acme = await rig.connect('1.x');
    const request = { method: 'tools/call', params: { name: 'report', task: {} } };
    const { task } = await acme.client.request(request, CreateTaskResultSchema);
    return { report, acme, tasks: acme.client.experimental.tasks, taskId: task.taskId };
  }

  test("is created, polled and fetched by the client, under one id that is not the server's", async () => {
    const report = serveReport();
    const acme = await rig.connect('1.x');
    const messages = [];
    for await (const message of acme.client.experimental.tasks.callToolStream({ name: 'report' }, undefined, {
      task: {},
    })) {
      if (messages.push(message) === 2) await report.finish(rows('alpha'));
    }
    const [created, working] = messages;
    const { taskId } = created.task;
    expect(taskId).not.toBe(report.taskId);
    expect(working).toMatchObject({ type: 'taskStatus', task: { taskId, status: 'working' } });
    expect(messages.at(-1)).toMatchObject({
      type: 'result',
      result: { ...rows('alpha'), _meta: { 'io.modelcontextprotocol/related-task': { taskId } } },
    });
  });

  test('can be cancelled', async () => {
    const { tasks, taskId } = await startTask();
    expect(await tasks.cancelTask(taskId)).toMatchObject({ taskId, status: 'cancelled' });
  });

  test("has its result checked with its tool's watched keys, each time it is fetched", async () => {
    const { report, acme, tasks, taskId } = await startTask();
    await report.finish({ content: [], structuredContent: { project: FOREIGN } });
    expect(await rig.causeOf(tasks.getTaskResult(taskId, CallToolResultSchema))).toBe('boundary-violation');
    expect(await rig.causeOf(tasks.getTaskResult(taskId, CallToolResultSchema))).toBe('boundary-violation');
    expectNoLeak(acme);
  });

  test('is in no list, and out of reach for another caller or without its seal', async () => {
    const { report, tasks, taskId } = await startTask();
    const others = (await rig.connect('1.x', { as: 'other' })).client.experimental.tasks;
    expect((await others.listTasks()).tasks).toEqual([]);
    expect(await rig.causeOf(others.getTask(taskId))).toBe('bad-seal');
    expect(await rig.causeOf(others.cancelTask(taskId))).toBe('bad-seal');
    expect(await rig.causeOf(others.getTaskResult(taskId, CallToolResultSchema))).toBe('bad-seal');
    expect(await rig.causeOf(tasks.getTask(report.taskId))).toBe('bad-seal');
    expect(await tasks.getTask(taskId)).toMatchObject({ status: 'working' });
  });

  if (!server.includes('sessions')) return;

  test('announces its end under the id that the client knows', async () => {
    const { report, acme, taskId } = await startTask();
    await vi.waitUntil(() => rig.upstream.received.some(({ method }) => method === 'GET'), 10_000);
    await acme.client.ping();
    await report.finish(rows('alpha'));
    const ended = { method: 'notifications/tasks/status', params: { taskId, status: 'completed' } };
    await vi.waitFor(() => expect(acme.notifications).toMatchObject([ended]), 5_000);
  });
});
