import { sendJson, startUpstream } from './upstream.ts';
import { until } from './waiting.ts';

const KINDS = [undefined, 'internal', 'server', 'client'];

const valuesOf = (attributes = []) =>
  Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]));

/** Takes OTLP as JSON, whose every field a test can read. `env` sends a gateway's spans to it at once. */
export async function startCollector() {
  const collector = await startUpstream((_request, response) => sendJson(response, {}));
  const spans = () =>
    collector.received
      .flatMap(({ body }) => JSON.parse(body).resourceSpans)
      .flatMap(({ resource, scopeSpans }) =>
        scopeSpans
          .flatMap(({ spans }) => spans)
          .map((span) => ({
            ...span,
            kind: KINDS[span.kind],
            isError: span.status.code === 2,
            attributes: valuesOf(span.attributes),
            resource: valuesOf(resource.attributes),
            start: Number(BigInt(span.startTimeUnixNano) / 1000n) / 1000,
            end: Number(BigInt(span.endTimeUnixNano) / 1000n) / 1000,
          })),
      );
  return Object.assign(collector, {
    env: {
      OTEL_EXPORTER_OTLP_ENDPOINT: collector.url,
      OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json',
      OTEL_BSP_SCHEDULE_DELAY: '1',
    },
    spans,
    /** The spans of one call: its own, then its children in order. They leave the gateway together. */
    trace: (id) =>
      until(() => {
        const found = spans().filter(({ traceId }) => traceId === id);
        return found.length > 0 && found;
      }, 5),
  });
}
