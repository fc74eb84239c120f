"""Trace a turn with OpenTelemetry.

Needs the `otel` extra and opentelemetry-sdk. The spans are printed or, if OTEL_EXPORTER_OTLP_ENDPOINT
is set, sent there with opentelemetry-exporter-otlp-proto-http.
"""

import os

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

from agentfn import instrument, llm_chat


def one_line(span):
    tokens = {name: count for name, count in span.attributes.items() if name.startswith("gen_ai.usage.")}
    return f"{span.name}: {(span.end_time - span.start_time) / 1e6:.0f} ms {tokens or ''}\n"


if "OTEL_EXPORTER_OTLP_ENDPOINT" in os.environ:
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    exporter = OTLPSpanExporter()
else:
    exporter = ConsoleSpanExporter(formatter=one_line)

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(exporter))
trace.set_tracer_provider(provider)
instrument()


def multiply(a: int, b: int) -> int:
    """Multiply two numbers."""
    return a * b


@llm_chat(os.environ.get("AGENTFN_MODEL", "local"), toolkit=[multiply])
async def calculator(message: str):
    """Use the tool for arithmetic."""


with trace.get_tracer("example").start_as_current_span("handle request"):
    print(calculator.run_sync("What is 37 * 41?").response)
provider.shutdown()
