"""`LocalModel` with real llama.cpp and the real hub client, a fake hub, and a model of random weights."""

import hashlib
import json
import os
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from agentfn import AuthenticationError, LocalModel, ModelError, OpenAICompatible
from support.command import COMMAND
from support.helpers import make_agent, run_python
from support.rigs.terminal import CTRL_D

pytestmark = pytest.mark.live

QWEN, SMOL = "Qwen/Qwen3-1.7B-GGUF", "HuggingFaceTB/SmolLM2-1.7B-Instruct"
ASK = """
import sys
from agentfn import LocalModel, llm_chat
model = LocalModel(*sys.argv[1:])
llm_chat(model, max_tokens=2)(lambda message: None).run_sync("Hi")
print(model.path.name)
"""


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """The files of a one-layer model in SmolLM2's format, and its conversion."""
    import ml_dtypes
    import numpy
    from safetensors.numpy import save

    from agentfn.models.local.convert import convert

    tokens = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "Ġ", "Ċ", *map(chr, range(33, 127)), "ab"]
    config = {"num_hidden_layers": 1, "hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 1}
    config |= {"num_key_value_heads": 1, "max_position_embeddings": 8192, "rms_norm_eps": 1e-5}
    config |= {"rope_theta": 10000, "bos_token_id": 1, "eos_token_id": 2}
    vocabulary = {"vocab": {token: number for number, token in enumerate(tokens)}, "merges": ["a b"]}
    shapes = {"embed_tokens": (len(tokens), 64), "norm": (64,)}
    shapes |= {f"layers.0.{name}_layernorm": (64,) for name in ("input", "post_attention")}
    shapes |= {f"layers.0.self_attn.{name}_proj": (64, 64) for name in "qkvo"}
    shapes |= {f"layers.0.mlp.{name}_proj": (64, 64) for name in ("gate", "up", "down")}
    random = numpy.random.default_rng(0)
    weights = {
        f"model.{name}.weight": random.normal(size=shape).astype(ml_dtypes.bfloat16)
        for name, shape in shapes.items()
    }
    files = {
        "config.json": json.dumps(config).encode(),
        "tokenizer.json": json.dumps(
            {"model": vocabulary, "added_tokens": [{"id": n} for n in range(3)]}
        ).encode(),
        "model.safetensors": save(weights),
    }
    folder = tmp_path_factory.mktemp("tiny")
    for name, content in files.items():
        (folder / name).write_bytes(content)
    convert(*(folder / name for name in files), folder / "tiny.gguf")
    return files, (folder / "tiny.gguf").read_bytes()


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), HubRequest)
        self.repositories, self.downloads = {}, []
        self.refusal = 403
        self.stalls = False
        self.stalled, self.closing = threading.Event(), threading.Event()


class HubRequest(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, urlsplit(self.path).path
        owner, name, action, _, file = [*path.removeprefix("/api/models").split("/", 5)[1:], "", "", "", ""][
            :5
        ]
        files = hub.repositories.get(f"{owner}/{name}")
        if files is None:
            return self.send_error(hub.refusal)
        listing = [{"type": "file", "path": name, "size": 1, "oid": "0"} for name in files]
        content = json.dumps(listing).encode() if action == "tree" else files[file]
        self.send_response(200)
        self.send_header("Content-Length", len(content))
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("X-Repo-Commit", "a" * 40)
        self.end_headers()
        if self.command == "GET" and file:
            hub.downloads.append(file)
            if hub.stalls:
                self.wfile.write(content[:1000])
                hub.stalled.set()
                return hub.closing.wait()
        return self.command == "GET" and self.wfile.write(content)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with Hub() as running:
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        for name in [name for name in os.environ if name.startswith("HF_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{running.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        yield running
        running.closing.set()
        running.shutdown()


def ask(*source):
    done = run_python(ASK, *source)
    return done.stdout.strip(), done.stderr


def test_the_default_is_downloaded_once_and_runs_in_silence(hub, tiny):
    hub.repositories[QWEN] = {"README.md": b"", "Qwen3-1.7B-Q8_0.gguf": tiny[1]}
    assert ask() == ("Qwen3-1.7B-Q8_0.gguf", "")
    hub.repositories.clear()
    assert ask() == ("Qwen3-1.7B-Q8_0.gguf", "")
    assert hub.downloads == ["Qwen3-1.7B-Q8_0.gguf"]


def test_a_refusal_is_one_line_and_the_fallback_is_converted_once(hub, tiny, monkeypatch):
    hub.repositories[SMOL] = tiny[0]
    notice = f"The model hub refused {QWEN} (HTTP 403); using {SMOL}.\n"
    assert ask() == ("SmolLM2-1.7B-Instruct-Q8_0.gguf", notice)
    hub.repositories.clear()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert ask() == (
        "SmolLM2-1.7B-Instruct-Q8_0.gguf",
        f"The model hub is not serving {QWEN}; using {SMOL}.\n",
    )


@pytest.mark.long
def test_a_failing_hub_does_not_start_the_larger_download(hub, tiny):
    hub.repositories[SMOL], hub.refusal = tiny[0], 400
    assert f"HTTP 400 for {QWEN}" in ask()[1]
    assert hub.downloads == []


@pytest.mark.long
def test_the_choice_among_a_repositorys_files(hub, tiny):
    names = ["mmproj-Q4_K_M", "model-F16", "model-Q4_K_M", "q5/m-00001-of-00002", "q5/m-00002-of-00002"]
    hub.repositories["a/b"] = {f"{name}.gguf": tiny[1] + name.encode() for name in names}
    assert [ask(source)[0] for source in ("a/b", "a/b:f16", "a/b:q5")] == [
        "model-Q4_K_M.gguf",
        "model-F16.gguf",
        "m-00001-of-00002.gguf",
    ]
    assert hub.downloads == [f"{name}.gguf" for name in (names[2], names[1], *names[3:])]
    assert "no GGUF model for 'Q2', only " in ask("a/b:Q2")[1]
    assert "HTTP 403 for a/c. Check its name" in ask("a/c")[1]
    assert "neither a .gguf file nor a repository" in ask("qwen")[1]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.long
def test_an_interrupted_download_leaves_no_broken_cache(hub, tiny, tmp_path, how):
    hub.repositories[QWEN], hub.stalls = {"m.gguf": tiny[1]}, True
    with subprocess.Popen([sys.executable, "-m", "agentfn", "chat", "Hi"], stderr=subprocess.PIPE) as process:
        assert hub.stalled.wait(60)
        process.send_signal(how)
        assert process.communicate()[1] == b""
    hub.stalls = False
    assert ask() == ("m.gguf", "")
    assert list(tmp_path.rglob("*.incomplete")) == []


def test_an_abort_ends_a_turn_that_waits_for_a_download(hub, tiny):
    hub.repositories[QWEN], hub.stalls = {"m.gguf": tiny[1]}, True
    program = """
import atexit, sys, threading, time
atexit.register(lambda: (print("Exiting", flush=True), time.sleep(0.5)))
from agentfn import AbortSignal, llm_chat
stop = AbortSignal()
threading.Thread(target=lambda: (sys.stdin.read(), stop.abort())).start()
print(llm_chat("local")(lambda message: None).run_sync("Hi", _abort_signal=stop).messages)
"""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as process:
        assert hub.stalled.wait(60)
        process.stdin.close()
        assert process.stdout.readline() == b"[{'role': 'user', 'content': 'Hi'}]\n"
        assert process.stdout.readline() == b"Exiting\n"
        hub.closing.set()  # the download breaks off while the program exits
        assert process.stderr.read() == b""
    assert process.returncode == 0


@pytest.mark.long
def test_a_terminal_shows_progress(hub, tiny, open_terminal):
    hub.repositories[SMOL] = tiny[0]
    screen = open_terminal(*COMMAND, "chat")
    screen.sees("model.safetensors: 100%")
    screen.sees("Converting: 100%")
    screen.at_prompt(CTRL_D)
    assert screen.exit_status() == 0


@pytest.fixture
def model(tiny, tmp_path):
    (tmp_path / "tiny.gguf").write_bytes(tiny[1])
    local = LocalModel(tmp_path / "tiny.gguf", api_params={"max_tokens": 2})
    yield local
    local.close()


async def test_the_server_is_on_loopback_and_wants_its_key(model):
    assert urlsplit(model.base_url).hostname == "127.0.0.1"
    with pytest.raises(AuthenticationError):
        await make_agent(OpenAICompatible("another-key", "tiny", model.base_url)).run("Hi")


async def test_it_starts_again_after_close(model):
    for _ in range(2):
        reply = await model.chat(messages=[{"role": "user", "content": "Hi"}])
        assert reply.usage.completion_tokens > 0
        model.close()


async def test_a_damaged_file_is_named(model, capfd):
    model.path.write_bytes(b"GGUF")
    with pytest.raises(ModelError, match=r"cannot load .*tiny\.gguf"):
        await make_agent(model).run("Hi")
    assert capfd.readouterr() == ("", "")


async def test_thinking_is_off(model):
    import gguf
    from gguf.scripts.gguf_new_metadata import MetadataDetails, copy_with_new_metadata

    template = "{{ messages[-1].content }}{{ 'a' * 50 if enable_thinking is not false }}"
    details = {"tokenizer.chat_template": MetadataDetails(gguf.GGUFValueType.STRING, template)}
    thinker = model.path.with_name("thinker.gguf")
    copy_with_new_metadata(gguf.GGUFReader(model.path), gguf.GGUFWriter(thinker, "llama"), details, [])
    local, messages = LocalModel(thinker, api_params={"max_tokens": 1}), [{"role": "user", "content": "Hi"}]
    off = await local.chat(messages=messages)
    on = await local.chat(messages=messages, chat_template_kwargs={"enable_thinking": True})
    local.close()
    assert (off.usage.prompt_tokens, on.usage.prompt_tokens) == (2, 52)
