"""The protocols of third-party front ends: AG-UI and the AI SDK's message stream."""
