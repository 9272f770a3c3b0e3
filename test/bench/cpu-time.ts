// Costs as CPU time, which other work on the machine disturbs far less than it does elapsed time. Linux only.
import { readdirSync, readFileSync } from 'node:fs';
import { availableParallelism, cpus, loadavg } from 'node:os';

const MS_PER_TICK = 10;

/** The milliseconds of CPU that a running process has used, in all its threads. */
export function cpuOf(pid) {
  const ran = (thread) => Number.parseInt(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, 'utf8'), 10);
  return readdirSync(`/proc/${pid}/task`).reduce((sum, thread) => sum + ran(thread), 0) / 1e6;
}

/** The same for all the children of this process that have ended. */
export function cpuOfCommands() {
  const [user, system] = readFileSync('/proc/self/stat', 'utf8').split(') ').at(-1).split(' ').slice(13);
  return (Number(user) + Number(system)) * MS_PER_TICK;
}

/** What `work` added to a clock of CPU time, and the time that passed. */
export async function cost(clock, work) {
  const [cpu, began] = [clock(), performance.now()];
  await work();
  return { cpu: clock() - cpu, elapsed: performance.now() - began };
}

/** The mean cost of each job. They take turns, in an order that flips each round, so all meet the same noise. */
export async function inTurns(rounds, jobs) {
  const means = jobs.map(() => ({ cpu: 0, elapsed: 0 }));
  for (let round = 0; round < rounds; round++) {
    for (const [index, job] of round % 2 ? [...jobs.entries()].reverse() : jobs.entries()) {
      const { cpu, elapsed } = await job(round);
      means[index].cpu += cpu / rounds;
      means[index].elapsed += elapsed / rounds;
    }
  }
  return means;
}

/** `VmRSS` is a process's resident memory, and `VmHWM` its peak. */
export function residentBytes(pid, field) {
  return Number(new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) * 1024;
}

export function machine() {
  return `${availableParallelism()} x ${cpus()[0].model}, load ${loadavg()[0].toFixed(1)}, Node ${process.version}`;
}
