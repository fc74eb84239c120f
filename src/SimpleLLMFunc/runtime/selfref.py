"""The name under which `_template_params` holds a call's toolkit."""

from agentfn.agents.options import TOOLKIT_PARAM as SELF_REFERENCE_TOOLKIT_OVERRIDE_TEMPLATE_PARAM

__all__ = ["SELF_REFERENCE_TOOLKIT_OVERRIDE_TEMPLATE_PARAM"]
