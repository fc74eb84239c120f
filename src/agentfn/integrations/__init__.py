"""MCP, OpenTelemetry and Temporal. Each needs its extra."""
