"""Testing agents without a key."""

from agentfn.testing.recording import Recording, RecordingMismatch
from agentfn.testing.scripted import Call, Reply, ScriptedModel
from agentfn.testing.switches import block_real_models, use_model

__all__ = [
    "Call",
    "Recording",
    "RecordingMismatch",
    "Reply",
    "ScriptedModel",
    "block_real_models",
    "use_model",
]
