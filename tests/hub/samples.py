"""The files of small repositories. Their weights are random bytes: a download never looks inside."""

import json
import random

WEIGHTS = "m-Q4_K_M.gguf"
WEIGHTS_BYTES = 600_000
SMALL_FILES = [
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
]
SHARDS = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]
INDEX = "model.safetensors.index.json"


def files(*paths, size=2000):
    return {path: random.Random(path).randbytes(size) for path in paths}


def one_gguf():
    return files(WEIGHTS, size=WEIGHTS_BYTES)


def sharded():
    index = {"metadata": {}, "weight_map": {"a": SHARDS[0], "b": SHARDS[1], "c": SHARDS[0]}}
    unwanted = ["README.md", "consolidated.safetensors", "pytorch_model.bin", "original/model.safetensors"]
    stale = ["model-00001-of-00003.safetensors"]
    return {**files(*SMALL_FILES, *SHARDS, *unwanted, *stale), INDEX: json.dumps(index).encode()}
