"""A provider.json as people type it."""

import json

from agentfn import OpenAIResponsesCompatible, load_models


def test_loosely_typed_values_mean_what_they_say(tmp_path):
    entry = {
        "model_name": " qwen3 ",
        "api_keys": "k",
        "base_url": "http://localhost:8000/v1 ",
        "api": "Responses",
    }
    entry |= {"max_retries": 3.0, "context_window": 32768.0, "prices": {"input": 2.5, "output": 10}}
    (path := tmp_path / "provider.json").write_text(json.dumps({"office": [entry]}))
    model = load_models(path)["office"]["qwen3"]
    assert (type(model), model.base_url) == (OpenAIResponsesCompatible, "http://localhost:8000/v1")
    assert (model.max_retries, model.context_window, model.prices) == (3, 32768, {"input": 2.5, "output": 10})
