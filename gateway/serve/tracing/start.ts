import type { Report } from '../../config/settings.ts';
import { readTraceSettings } from './settings.ts';
import type { Tracing } from './tracing.ts';

/**
 * Loads OpenTelemetry only if the environment asks for traces. A platform often sets its variables for every service
 * at once, so one that cannot be followed is reported, and does not keep the gateway from serving.
 */
export async function startTracing(report: Report): Promise<Tracing | undefined> {
  try {
    const settings = readTraceSettings(process.env);
    return settings && (await (await import('./tracing.ts')).Tracing.start(settings, report));
  } catch (error) {
    report('traces are off', { problem: (error as Error).message });
    return undefined;
  }
}
