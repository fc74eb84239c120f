"""SimpleLLMFunc's other ways to give an option."""

from collections.abc import Mapping
from typing import Any

from agentfn.tools.toolkit import toolkit_of

TOOLKIT_PARAM = "__self_reference_toolkit_override"
"""SimpleLLMFunc's programs give a call its toolkit as this entry of the template's values."""


def in_own_terms(given: Mapping[str, Any]) -> dict[str, Any]:
    options = dict(given)
    if "llm_interface" in options:
        if "model" in options:
            raise TypeError("the model is given twice: as llm_interface, the first argument, and as model")
        options["model"] = options.pop("llm_interface")
    if isinstance(params := options.get("template_params"), Mapping) and TOOLKIT_PARAM in params:
        params = options["template_params"] = dict(params)
        if (tools := params.pop(TOOLKIT_PARAM)) is not None:
            options["toolkit"] = toolkit_of(tools, TOOLKIT_PARAM)
    return options
