"""Writes SmolLM2's safetensors as GGUF, since llama.cpp's own converter needs PyTorch.

Usage: python convert.py WEIGHTS_FOLDER OUTPUT
"""

import json
import struct
import sys
from pathlib import Path

import gguf
import numpy as np

# GGUF's key for each setting in config.json.
SIZES = {
    "llama.block_count": "num_hidden_layers",
    "llama.context_length": "max_position_embeddings",
    "llama.embedding_length": "hidden_size",
    "llama.feed_forward_length": "intermediate_size",
    "llama.attention.head_count": "num_attention_heads",
    "llama.attention.head_count_kv": "num_key_value_heads",
    "tokenizer.ggml.bos_token_id": "bos_token_id",
    "tokenizer.ggml.eos_token_id": "eos_token_id",
}
FACTORS = {
    "llama.rope.freq_base": "rope_theta",
    "llama.attention.layer_norm_rms_epsilon": "rms_norm_eps",
}


def read_tensors(path):
    """Yield each tensor's name and its values as float32."""
    with path.open("rb") as file:
        (header_size,) = struct.unpack("<Q", file.read(8))
        entries = json.loads(file.read(header_size))
        for name, entry in entries.items():
            if name == "__metadata__":
                continue
            if entry["dtype"] != "BF16":
                sys.exit(f"{name} is {entry['dtype']}, and only BF16 can be converted")
            begin, end = entry["data_offsets"]
            file.seek(8 + header_size + begin)
            values = gguf.dequantize(
                np.frombuffer(file.read(end - begin), np.uint8), gguf.GGMLQuantizationType.BF16
            )
            yield name, values.reshape(entry["shape"])


def pair_rotary_rows(matrix, head_size):
    """Transformers rotates row i of a head with row i + half; llama.cpp rotates neighbours."""
    head, row = np.divmod(np.arange(len(matrix)), head_size)
    return matrix[head * head_size + row // 2 + row % 2 * (head_size // 2)]


def add_tokenizer(writer, folder):
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    by_id = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    types = [gguf.TokenType.NORMAL] * len(by_id)
    for added in tokenizer["added_tokens"]:
        if added["special"]:
            types[added["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([by_id[number] for number in range(len(by_id))])
    writer.add_token_types(types)
    writer.add_add_bos_token(False)
    extras = gguf.SpecialVocab(folder, load_merges=True)
    writer.add_token_merges(extras.merges)
    writer.add_chat_template(extras.chat_template)


def add_weights(writer, folder, config):
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for source_name, values in read_tensors(folder / "model.safetensors"):
        name = names.get_name(source_name, try_suffixes=[".weight"])
        if name.endswith(("attn_q.weight", "attn_k.weight")):
            values = pair_rotary_rows(values, head_size)
        if values.ndim == 1:
            writer.add_tensor(name, values)
        else:
            packing = gguf.GGMLQuantizationType.Q8_0
            writer.add_tensor(name, gguf.quantize(values, packing), raw_dtype=packing)


def convert(folder, output):
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(output, "llama")
    for key, setting in SIZES.items():
        writer.add_uint32(key, config[setting])
    for key, setting in FACTORS.items():
        writer.add_float32(key, config[setting])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    add_tokenizer(writer, folder)
    add_weights(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(Path(sys.argv[1]), sys.argv[2])
