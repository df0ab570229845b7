"""Turns a folder of safetensors into one GGUF file, without PyTorch. Llama and SmolLM3 only."""

from __future__ import annotations

import ctypes
import json
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401 (teaches numpy bfloat16)
import numpy as np
from safetensors import safe_open
from tqdm import tqdm  # type: ignore[import-untyped]

from thinkact.errors import UsageError
from thinkact.events import Json

from .llama import import_llama

_ARCHITECTURES = {"llama": gguf.MODEL_ARCH.LLAMA, "smollm3": gguf.MODEL_ARCH.SMOLLM3}
# GGUF names the way of splitting text into words, which tokenizer.json spells out as steps.
_SPLITTERS = {("Digits", "ByteLevel"): "smollm", ("Split", "ByteLevel"): "smaug-bpe"}
_LOSSLESS_BELOW = 2 << 30
"""Bytes of safetensors under which 8 bits are kept: 4 ruin a tiny model and save little."""


def check(config: Json, tokenizer: Json, source: str) -> None:
    """Refuse, before the weights are fetched, a model that would convert to nonsense."""
    if (
        config.get("model_type") not in _ARCHITECTURES
        or _splitter(tokenizer) is None
        or any(config.get(key) for key in ("rope_scaling", "attention_bias", "quantization_config"))
    ):
        raise UsageError(
            f"{source} has no GGUF file, and only models built like SmolLM2 or SmolLM3 can be "
            "converted here. Name a repository or a file that holds it as GGUF."
        )


def convert(folder: Path, target: Path, fine: bool = False) -> None:
    """With `fine`, or if the model is tiny, the weights get 8 bits and not 4."""
    config, tokenizer = read_settings(folder)
    architecture = _ARCHITECTURES[config["model_type"]]
    # A temporary file keeps finished tensors out of memory.
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[architecture], use_temp_file=True)
    _describe(writer, config)
    _add_vocabulary(writer, folder, tokenizer, config["vocab_size"])
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    files = sorted(folder.glob("*.safetensors"))
    size = sum(file.stat().st_size for file in files)
    with tqdm(desc="Converting", total=size, unit="B", unit_scale=True, disable=None) as bar:
        for name, tensor in _tensors(files):
            bar.update(tensor.nbytes)
            if known := names.get_name(name, try_suffixes=(".weight",)):
                _add_tensor(writer, known, tensor, config, fine or size < _LOSSLESS_BELOW)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def read_settings(folder: Path) -> tuple[Json, Json]:
    """The model's and the tokenizer's settings, empty where the file is missing."""
    paths = folder / "config.json", folder / "tokenizer.json"
    read: list[Json] = [json.loads(path.read_bytes()) if path.exists() else {} for path in paths]
    return read[0], read[1]


def _splitter(tokenizer: Json) -> str | None:
    steps = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", ())
    return _SPLITTERS.get(tuple(step["type"] for step in steps))


def _describe(writer: gguf.GGUFWriter, config: Json) -> None:
    heads = config["num_attention_heads"]
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config.get("num_key_value_heads") or heads)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config.get("rope_parameters", config).get("rope_theta", 10_000))
    writer.add_rope_dimension_count(config["hidden_size"] // heads)
    writer.add_vocab_size(config["vocab_size"])


def _add_vocabulary(writer: gguf.GGUFWriter, folder: Path, tokenizer: Json, size: int) -> None:
    kind = gguf.TokenType
    tokens = [(f"[PAD{index}]", kind.UNUSED) for index in range(size)]
    for text, index in tokenizer["model"]["vocab"].items():
        tokens[index] = text, kind.NORMAL
    for added in tokenizer["added_tokens"]:
        tokens[added["id"]] = (
            added["content"],
            kind.CONTROL if added["special"] else kind.USER_DEFINED,
        )
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_splitter(tokenizer) or "")
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])
    special = gguf.SpecialVocab(folder, load_merges=True)
    special.add_special_token.setdefault("bos", False)
    special.add_to_gguf(writer, quiet=True)


def _tensors(files: list[Path]) -> Iterator[tuple[str, Any]]:
    for file in files:
        with safe_open(file, "numpy") as opened:
            for name in opened.keys():  # noqa: SIM118 (not a dict)
                yield name, opened.get_tensor(name)


def _add_tensor(writer: gguf.GGUFWriter, name: str, tensor: Any, config: Json, fine: bool) -> None:
    kind = gguf.GGMLQuantizationType
    if tensor.ndim == 1:
        writer.add_tensor(name, tensor.astype(np.float32))
        return
    if name.endswith(("attn_q.weight", "attn_k.weight")):
        # llama.cpp rotates neighbouring rows of a head; transformers rotates its two halves.
        half = config["hidden_size"] // config["num_attention_heads"] // 2
        tensor = tensor.reshape(-1, 2, half, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
    if fine or not name.startswith("blk."):
        chosen = kind.Q8_0
    else:
        chosen = kind.Q4_K if _quantizer() and tensor.shape[1] % 256 == 0 else kind.Q4_0

    def pack(rows: Any) -> Any:
        rows = rows.astype(np.float32)
        if chosen != kind.Q4_K:
            return gguf.quantize(rows, chosen)
        packed = np.empty(gguf.quant_shape_to_byte_shape(rows.shape, chosen), np.uint8)
        _quantizer()(chosen, rows.ctypes.data, packed.ctypes.data, 0, *rows.shape, None)
        return packed

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        parts = pool.map(pack, np.array_split(tensor, max(1, len(tensor) // 256)))
        writer.add_tensor(name, np.concatenate(list(parts)), raw_dtype=chosen)


@cache
def _quantizer() -> Any:
    """llama.cpp's own, where the build exports it. `gguf` cannot write Q4_K, the better format."""
    library = ctypes.CDLL(import_llama().xllamacpp.__file__)
    function = getattr(library, "ggml_quantize_chunk", None)
    if function:
        pointer, size = ctypes.c_void_p, ctypes.c_int64
        function.argtypes = [ctypes.c_int, pointer, pointer, size, size, size, pointer]
    return function
