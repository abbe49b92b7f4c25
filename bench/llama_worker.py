"""Does one job with llama.cpp. Runs under the Python that has llama-cpp-python, and imports nothing of ours.

Standard input is a JSON object: "job" names one of JOBS, and the rest are its arguments. The answer is JSON too.
"""

import ctypes
import json
import math
import os
import sys
import time
from typing import Any

import llama_cpp as llama  # type: ignore[import-not-found]
import numpy as np

BATCH_TOKENS = 512


class Context:
    """A loaded model with room for one sequence. It lasts as long as the process."""

    def __init__(self, model: str, tokens: int, threads: int, flash_attention: bool, repack: bool, gpu: bool) -> None:
        loading = llama.llama_model_default_params()
        loading.n_gpu_layers = 999 if gpu else 0
        loading.use_extra_bufts = repack
        self.model = llama.llama_model_load_from_file(os.fsencode(model), loading)
        if not self.model:
            sys.exit(f"llama.cpp cannot load {model}")
        running = llama.llama_context_default_params()
        running.n_ctx = tokens
        running.n_batch = running.n_ubatch = min(tokens, BATCH_TOKENS)
        running.n_threads = running.n_threads_batch = threads
        running.flash_attn_type = int(flash_attention)
        running.op_offload = gpu
        self.context = llama.llama_init_from_model(self.model, running)
        if not self.context:
            sys.exit(f"llama.cpp cannot make a context of {tokens} tokens")
        self.batch = llama.llama_batch_init(BATCH_TOKENS, 0, 1)
        self.position = 0

    def truncate(self, tokens: int) -> None:
        llama.llama_memory_seq_rm(llama.llama_get_memory(self.context), 0, tokens, -1)
        self.position = tokens

    def fill(self, tokens: list[int], state: str | None) -> None:
        """That takes minutes for a long text, so the result is kept in the file `state`."""
        held, count = (llama.llama_token * len(tokens))(*tokens), ctypes.c_size_t()
        if state and os.path.exists(state):
            if not llama.llama_state_load_file(self.context, os.fsencode(state), held, len(held), ctypes.byref(count)):
                sys.exit(f"llama.cpp cannot read {state}")
            self.position = count.value
            return
        for first in range(0, len(tokens), BATCH_TOKENS):
            self.feed(tokens[first : first + BATCH_TOKENS])
        if state:
            llama.llama_state_save_file(self.context, os.fsencode(state), held, len(held))

    def feed(self, tokens: list[int], all_logits: bool = False) -> None:
        self.batch.n_tokens = len(tokens)
        for index, token in enumerate(tokens):
            self.batch.token[index] = token
            self.batch.pos[index] = self.position + index
            self.batch.n_seq_id[index] = 1
            self.batch.seq_id[index][0] = 0
            self.batch.logits[index] = all_logits or index == len(tokens) - 1
        if status := llama.llama_decode(self.context, self.batch):
            sys.exit(f"llama_decode returned {status}")
        llama.llama_synchronize(self.context)
        self.position += len(tokens)

    def logprob(self, row: int, token: int) -> float:
        size = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(self.model))
        logits = np.ctypeslib.as_array(llama.llama_get_logits_ith(self.context, row), (size,)).astype(np.float64)
        return float(logits[token] - logits.max() - np.log(np.exp(logits - logits.max()).sum()))


def timed(context: Context, tokens: list[int], step_tokens: int, limit_s: float) -> dict[str, float]:
    depth, start = context.position, time.perf_counter()
    for first in range(0, len(tokens), step_tokens):
        context.feed(tokens[first : first + step_tokens])
        if time.perf_counter() - start > limit_s:
            break
    done, seconds = context.position - depth, time.perf_counter() - start
    context.truncate(depth)
    return {"tokens": done, "tokens_per_s": done / seconds}


def speed(
    start: list[int], prefill: list[int], decode: list[int], warm: bool, limit_s: float, state: str | None, **load: Any
) -> dict[str, Any]:
    """Each part follows the tokens of `start`, and stops early once it has taken `limit_s`."""
    context = Context(tokens=len(start) + max(len(prefill), len(decode)), **load)
    if start:
        context.fill(start, state)
    if warm:
        # The model is mapped, so its first use pays for page faults.
        timed(context, max(prefill, decode, key=len), BATCH_TOKENS, limit_s=0)
    parts = {"prefill": (prefill, BATCH_TOKENS), "decode": (decode, 1)}
    return {name: timed(context, tokens, step, limit_s) for name, (tokens, step) in parts.items() if tokens}


def perplexity(text_tokens: list[int], **loading: Any) -> float:
    context = Context(tokens=len(text_tokens), **loading)
    total = 0.0
    for first in range(0, len(text_tokens) - 1, BATCH_TOKENS):
        targets = text_tokens[first + 1 : first + 1 + BATCH_TOKENS]
        context.feed(text_tokens[first : first + len(targets)], all_logits=True)
        total += sum(context.logprob(row, token) for row, token in enumerate(targets))
    return math.exp(-total / (len(text_tokens) - 1))


def quantize(source: str, target: str) -> None:
    options = llama.llama_model_quantize_default_params()
    options.ftype = llama.LLAMA_FTYPE_MOSTLY_Q4_K_M
    if llama.llama_model_quantize(os.fsencode(source), os.fsencode(target), ctypes.byref(options)):
        sys.exit(f"llama.cpp cannot quantise {source}")


def describe() -> dict[str, Any]:
    return {
        "version": f"llama-cpp-python {llama.__version__}",
        "features": llama.llama_print_system_info().decode(),
        "gpu": llama.llama_supports_gpu_offload(),
    }


JOBS: dict[str, Any] = {"speed": speed, "perplexity": perplexity, "quantize": quantize, "describe": describe}

if __name__ == "__main__":
    request = json.load(sys.stdin)
    llama.llama_backend_init()
    print(json.dumps(JOBS[request.pop("job")](**request)))
