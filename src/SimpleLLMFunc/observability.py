"""The old call to flush traces."""

import sys

__all__ = ["flush_all_observations"]


def flush_all_observations() -> None:
    """Flush the application's OpenTelemetry tracer provider, if it has one."""
    trace = sys.modules.get("opentelemetry.trace")
    if trace is not None and (flush := getattr(trace.get_tracer_provider(), "force_flush", None)):
        flush()
