"""Spans, read back through the OpenTelemetry SDK."""

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter


class Traces:
    def __init__(self):
        self._exporter = InMemorySpanExporter()
        self.provider = TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        self.span = self.provider.get_tracer("test").start_as_current_span

    def named(self, start=""):
        spans = sorted(self._exporter.get_finished_spans(), key=lambda span: span.start_time)
        return [span for span in spans if span.name.startswith(start)]

    def tree(self, parent=None):
        """Names, each followed by the list of its children if it has any."""
        shape = []
        for span in self.named():
            if (span.parent and span.parent.span_id) == parent:
                shape += filter(None, [span.name, self.tree(span.context.span_id)])
        return shape
