"""The tiny models are a fair test: each fault shows in them, and llama.cpp reads their GGUFs as meant."""

import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

from bench.gguf_export import head_size, named_weights, neighbour_order
from model import reference
from model.tiny_models import RECIPES, build, rotary

SAMPLE = Path(__file__).parents[2] / "bench" / "sample.txt"


def setting(**changes):
    return lambda recipe: build(recipe.varied(**changes))


def weights(part, change):
    """Applies `change` to the tensors whose names contain `part`: GGUF's, or with an `export` transformers'."""

    def broken(recipe):
        model = build(recipe)
        for name, values in (model.state_dict() if recipe.export else named_weights(model)).items():
            if part in name:
                values.copy_(change(values.clone()))
        return model

    return broken


def neighbours_turned_together(recipe):
    model = build(recipe)
    for name, values in named_weights(model).items():
        if name.endswith(("attn_q.weight", "attn_k.weight")):
            values.copy_(values[neighbour_order(len(values), head_size(model.config))])
    return model


def yarn_without_magnitude(recipe):
    return build(recipe.varied(rope_parameters=recipe.settings["rope_parameters"] | {"attention_factor": 1.0}))


def llama3_without_blend(recipe):
    return build(recipe.varied(rope_parameters=recipe.settings["rope_parameters"] | {"high_freq_factor": 1.001}))


def queries_normed_by_head(recipe):
    model = build(recipe)
    size = head_size(model.config)

    def by_head(norm, inputs, _):
        heads = inputs[0].unflatten(-1, (-1, size))
        return norm.weight * torch.rms_norm(heads, [size], eps=norm.variance_epsilon).flatten(-2)

    for layer in model.model.layers:
        layer.self_attn.q_norm.register_forward_hook(by_head)
    return model


FAULTS = {
    "rotary pairs": ("llama", neighbours_turned_together),
    "rotary base": ("mixtral", setting(rope_parameters=rotary("default", rope_theta=330.0))),
    "linear scaling ignored": ("llama_linear", setting(rope_parameters=rotary("default"))),
    "llama3 scaling without its blend": ("llama_llama3", llama3_without_blend),
    "yarn without its magnitude": ("llama_yarn", yarn_without_magnitude),
    "norm epsilon": ("llama", setting(rms_norm_eps=1e-5)),
    "attention norm's weight ignored": ("llama", weights("attn_norm", torch.ones_like)),
    "experts' norm's weight ignored": ("mixtral", weights("ffn_norm", torch.ones_like)),
    "output norm's weight ignored": ("llama", weights("output_norm", torch.ones_like)),
    "key norm's weight ignored": ("qwen3", weights("attn_k_norm", torch.ones_like)),
    "whole-row norm taken by head": ("olmoe", queries_normed_by_head),
    "router weights not renormalised": ("qwen3_moe", setting(norm_topk_prob=False)),
    "router weights renormalised": ("olmoe", setting(norm_topk_prob=True)),
    "router weights all alike": ("mixtral", weights("ffn_gate_inp", lambda values: values / 1000)),
    "one expert too few": ("granite_moe", setting(num_experts_per_tok=2)),
    "attention multiplier": ("granite_moe", setting(attention_multiplier=16**-0.5)),
    "embedding multiplier": ("granite_moe", setting(embedding_multiplier=1.0)),
    "residual multiplier": ("granite_moe", setting(residual_multiplier=1.0)),
    "logit scaling": ("granite_moe", setting(logits_scaling=1.0)),
    "window one token too long": ("mixtral_window", setting(sliding_window=22)),
    "no clipping": ("olmoe_clipped", setting(clip_qkv=None)),
    "key bias ignored": ("llama_tied_bias", weights("attn_k.bias", torch.zeros_like)),
    "output bias ignored": ("llama_tied_bias", weights("attn_output.bias", torch.zeros_like)),
    "no sinks": ("gpt_oss", weights("sinks", lambda values: values - 100)),
    "experts' biases ignored": ("gpt_oss", weights("gate_up_proj_bias", torch.zeros_like)),
    "activation not clamped": ("gpt_oss", setting(swiglu_limit=100.0)),
    "choice bias ignored": ("minimax_m2", weights("correction_bias", torch.zeros_like)),
    "whole heads rotated": ("glm4_moe", setting(rope_parameters=rotary("default", partial_rotary_factor=1.0))),
    "shared expert's gate ignored": ("qwen2_moe", weights("shared_expert_gate", torch.zeros_like)),
    "chunk one token too long": ("llama4", setting(attention_chunk_size=41)),
    "queries do not grow": ("llama4", setting(attn_temperature_tuning=False)),
    "logits not capped": ("gemma4", setting(final_logit_softcapping=None)),
    "experts' scales ignored": ("gemma4", weights("per_expert_scale", torch.ones_like)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_fault_passes_the_tolerance_five_times_over(tiny, fault):
    name, broken = FAULTS[fault]
    case = tiny(name)
    error = np.abs(reference.logprobs(broken(RECIPES[name]), case.tokens) - case.expected).max()
    print(f"{fault}: {error / reference.TOLERANCE:.0f} times the tolerance")
    assert error > 5 * reference.TOLERANCE


def read_saved_logprobs(path):
    """From llama-perplexity's --save-all-logits: the first chunk's tokens, and log-probabilities for its second half.

    A row is two floats, step and base, and then an unsigned 16-bit number of steps for each token of the vocabulary.
    """
    data = path.read_bytes()
    magic, context, vocabulary, chunks = struct.unpack_from("<8s3i", data)
    assert (magic, chunks) == (b"_logits_", 1)
    tokens = np.frombuffer(data, np.int32, context, offset=20)
    row = np.dtype([("step", "f4"), ("base", "f4"), ("steps", "u2", vocabulary + vocabulary % 2)])
    rows = np.frombuffer(data, row, offset=20 + tokens.nbytes)
    return tokens.tolist(), rows["base"][:, None] + rows["step"][:, None] * rows["steps"][:, :vocabulary]


@pytest.mark.parametrize("name", RECIPES)
def test_llama_cpp_reads_the_gguf_as_the_same_model(llama_tool, tiny, tmp_path, name):
    if RECIPES[name].beyond_llama_cpp:
        pytest.skip(f"llama.cpp's form of this family lacks {RECIPES[name].beyond_llama_cpp}")
    command = [llama_tool("llama-perplexity"), "-m", tiny(name).gguf, "-f", SAMPLE, "-c", "150", "-b", "150", "-t", "1"]
    command += ["--chunks", "1", "-ctk", "f32", "-ctv", "f32", "-fa", "off", "--save-all-logits", tmp_path / "saved"]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    assert result.returncode == 0, result.stderr

    tokens, actual = read_saved_logprobs(tmp_path / "saved")
    recipe = RECIPES[name]
    model = build(recipe.varied(**recipe.as_llama_cpp)) if recipe.as_llama_cpp else tiny(name).model
    expected = reference.all_logprobs(model, tokens)[len(tokens) // 2 : -1].numpy()
    # The file keeps nothing that lies more than 16 below a row's best.
    expected = np.maximum(expected, expected.max(-1, keepdims=True) - 16)
    reference.assert_close(actual.ravel(), expected.ravel(), 0.002, f"{name} in llama.cpp")
