"""What `LocalModel` does before it needs the `local` extra."""

import pytest

from agentfn import ConfigError, Fallback, LocalModel
from agentfn.testing import block_real_models
from support.helpers import make_agent, run_python


def test_declaring_a_local_agent_loads_nothing(tmp_path):
    done = run_python(
        """
        import sys, threading
        from agentfn import llm_chat
        from agentfn.testing import Recording, ScriptedModel, use_model

        @llm_chat("local")
        def agent(message): "Be brief."

        Recording("local/owner/name", sys.argv[1])
        assert threading.active_count() == 1
        with use_model(ScriptedModel("Hello.")):
            print(agent.run_sync("Hi").response, {"xllamacpp", "huggingface_hub", "numpy"} & set(sys.modules))
        """,
        tmp_path / "recording.json",
    )
    assert (done.stdout, done.stderr) == ("Hello. set()\n", "")


async def test_the_test_switch_stops_it_before_any_download():
    model = LocalModel()
    with block_real_models():
        with pytest.raises(ConfigError, match="blocked"):
            await make_agent(model).run("Hi")
        for name in ("base_url", "path"):
            with pytest.raises(ConfigError, match="blocked"):
                getattr(model, name)


async def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ConfigError, match=r"no model file at .*none\.gguf"):
        await make_agent(f"local/{tmp_path}/none.gguf").run("Hi")


async def test_as_a_fallback_it_is_left_alone_until_needed(server):
    agent = make_agent(Fallback(server.script("Hello.").model(), LocalModel("none.gguf")))
    assert (await agent.run("Hi")).response == "Hello."


def test_a_missing_extra_names_its_install_command():
    done = run_python("""
        import sys
        sys.modules["huggingface_hub"] = sys.modules["xllamacpp"] = None
        from agentfn.cli import main
        sys.exit(main(["chat", "Hi"]))
    """)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert 'pip install ".[local]"' in done.stderr


@pytest.mark.parametrize("setting", [{"context_window": 0}, {"threads": 1.5}, {"idle_timeout": "long"}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ConfigError, match=next(iter(setting))):
        LocalModel(**setting)
