"""Testing agents without a key."""

from agentfn.testing.recording import Recording as Recording
from agentfn.testing.recording import RecordingMismatch as RecordingMismatch
from agentfn.testing.scripted import Call as Call
from agentfn.testing.scripted import Reply as Reply
from agentfn.testing.scripted import ScriptedModel as ScriptedModel
from agentfn.testing.switches import block_real_models as block_real_models
from agentfn.testing.switches import use_model as use_model
