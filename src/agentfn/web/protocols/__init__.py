"""AG-UI and the AI SDK's message stream, which other people's front ends speak."""
