"""Stopping a turn."""

from agentfn import ABORT_SIGNAL_PARAM as ABORT_SIGNAL_PARAM
from agentfn import Aborted as Aborted
from agentfn import AbortSignal as AbortSignal
