"""Converts SmolLM2 (to 8 bits) or a BERT model to GGUF. llama.cpp's packages have no converter.

usage: to_gguf.py MODEL_DIR OUT.gguf
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

Json = dict[str, Any]
Tensor = NDArray[np.float32]


def read_tensors(path: Path) -> Iterator[tuple[str, Tensor]]:
    raw = np.memmap(path, np.uint8, "r")
    body = 8 + int.from_bytes(raw[:8].tobytes(), "little")
    header: Json = json.loads(raw[8:body].tobytes())
    header.pop("__metadata__", None)
    for name, entry in header.items():
        start, end = entry["data_offsets"]
        bits: NDArray[Any] = np.asarray(raw[body + start : body + end])
        if name.endswith("position_ids"):
            continue
        if entry["dtype"] == "BF16":
            # A bfloat16 is the upper half of a float32.
            bits = bits.view(np.uint16).astype(np.uint32) << 16
        elif entry["dtype"] != "F32":
            sys.exit(f"{path}: {name} is {entry['dtype']}, and only BF16 and F32 can be converted")
        yield name, bits.view(np.float32).reshape(entry["shape"])


def interleave(weights: Tensor, heads: int) -> Tensor:
    """llama.cpp rotates neighbouring rows of a head; the source pairs its two halves."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def add_shape(writer: gguf.GGUFWriter, config: Json) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])


def add_tokenizer(writer: gguf.GGUFWriter, config: Json, tokenizer: Json) -> None:
    ids: dict[str, int] = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=lambda token: ids[token])
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    if config["model_type"] == "bert":
        writer.add_tokenizer_model("bert")
        writer.add_token_type_count(config["type_vocab_size"])
        writer.add_token_list([token if token in special else piece(token) for token in tokens])
        return
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def piece(token: str) -> str:
    """llama.cpp marks the piece that starts a word; the source marks those that continue one."""
    return token[2:] if token.startswith("##") else "\u2581" + token


def add_bert(writer: gguf.GGUFWriter, config: Json, path: Path) -> None:
    reranks = config["architectures"] == ["BertForSequenceClassification"]
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.RANK if reranks else gguf.PoolingType.MEAN)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
    head = {"pooler.dense": "cls", "classifier": "cls.output"}
    for source_name, weights in read_tensors(path):
        layer, kind = source_name.removeprefix("bert.").rsplit(".", 1)
        name = head.get(layer) or names.get_name(layer)
        if name is None:
            sys.exit(f"{path}: {source_name} is not a tensor of a BERT model")
        if reranks or layer not in head:
            writer.add_tensor(f"{name}.{kind}", weights)


def add_llama(writer: gguf.GGUFWriter, config: Json, path: Path) -> None:
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    eight_bit = gguf.GGMLQuantizationType.Q8_0
    for source_name, weights in read_tensors(path):
        name = names.get_name(source_name, (".weight",))
        if name is None:
            sys.exit(f"{path}: {source_name} is not a tensor of a Llama model")
        if "q_proj" in source_name:
            weights = interleave(weights, config["num_attention_heads"])
        elif "k_proj" in source_name:
            weights = interleave(weights, config["num_key_value_heads"])
        if weights.ndim == 2:
            writer.add_tensor(name, gguf.quants.quantize(weights, eight_bit), raw_dtype=eight_bit)
        else:
            writer.add_tensor(name, weights)


def main() -> None:
    source, target = map(Path, sys.argv[1:])
    config: Json = json.loads((source / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, config["model_type"])
    writer.add_name(source.name)
    add_shape(writer, config)
    add_tokenizer(writer, config, json.loads((source / "tokenizer.json").read_bytes()))
    add_model = {"bert": add_bert, "llama": add_llama}[config["model_type"]]
    add_model(writer, config, source / "model.safetensors")
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
