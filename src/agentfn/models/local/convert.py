"""SmolLM2's safetensors as an 8-bit GGUF file, without PyTorch."""

import json
import re
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  # gives NumPy the weights' type, bfloat16
import numpy as np
from huggingface_hub.utils.tqdm import tqdm
from safetensors import safe_open

_progress: Any = tqdm  # the same bar as a download has
_ROTATED = re.compile(r"\.[qk]_proj\.")


def convert(config_file: Path, tokenizer_file: Path, weights_file: Path, target: Path) -> None:
    config = json.loads(config_file.read_bytes())
    head_size = config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(target, "llama")
    _describe_network(writer, config, head_size)
    _describe_tokenizer(writer, config, json.loads(tokenizer_file.read_bytes()))

    gguf_names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    with safe_open(weights_file, "numpy") as weights:
        for name in _progress(weights.keys(), desc="Converting", unit="tensor", disable=None):
            values = weights.get_tensor(name).astype(np.float32)
            if _ROTATED.search(name):
                values = values[_interleaved(len(values), head_size)]
            kind = gguf.GGMLQuantizationType.Q8_0 if values.ndim == 2 else gguf.GGMLQuantizationType.F32
            renamed = gguf_names[name.removesuffix(".weight")] + ".weight"
            writer.add_tensor(renamed, gguf.quantize(values, kind), raw_dtype=kind)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()


def _interleaved(rows: int, head_size: int) -> Any:
    """The row order in which the two numbers of a rotary pair are neighbours, not half a head apart."""
    head, place = np.divmod(np.arange(rows), head_size)
    return head * head_size + place // 2 + place % 2 * (head_size // 2)


def _describe_network(writer: Any, config: dict[str, Any], head_size: int) -> None:
    writer.add_rope_dimension_count(head_size)
    for setting, add in {
        "num_hidden_layers": writer.add_block_count,
        "hidden_size": writer.add_embedding_length,
        "intermediate_size": writer.add_feed_forward_length,
        "num_attention_heads": writer.add_head_count,
        "num_key_value_heads": writer.add_head_count_kv,
        "max_position_embeddings": writer.add_context_length,
        "rms_norm_eps": writer.add_layer_norm_rms_eps,
        "rope_theta": writer.add_rope_freq_base,
    }.items():
        add(config[setting])


def _describe_tokenizer(writer: Any, config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    by_id = {number: text for text, number in tokenizer["model"]["vocab"].items()}
    kinds = [gguf.TokenType.NORMAL] * len(by_id)
    for added in tokenizer["added_tokens"]:
        kinds[added["id"]] = gguf.TokenType.CONTROL
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([by_id[number] for number in range(len(by_id))])
    writer.add_token_types(kinds)
    writer.add_token_merges(merges if isinstance(merges[0], str) else list(map(" ".join, merges)))
    writer.add_add_bos_token(False)
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
