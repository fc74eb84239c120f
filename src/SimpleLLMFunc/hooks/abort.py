"""Stopping a turn."""

from agentfn import ABORT_SIGNAL_PARAM, Aborted, AbortSignal

__all__ = ["ABORT_SIGNAL_PARAM", "AbortSignal", "Aborted"]
