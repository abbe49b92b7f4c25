"""Every family agrees with transformers, from both containers and on every back end."""

import json

import numpy as np
import pytest
import torch

from bench.gguf_export import tokenizer_metadata
from bench.gguf_file import write_gguf
from model import reference
from model.placements import assert_close_in_every_placement
from model.tiny_models import RECIPES, exported_tensor, tokenizer


@pytest.mark.parametrize("name", RECIPES)
def test_family_agrees_with_transformers(scorer, tiny, name):
    case = tiny(name)
    # Emulation is slow, and no container is read differently on Arm.
    models = [case.gguf] if scorer.backend == "neon" else [case.folder, case.gguf]
    errors = scorer.check(models, case.tokens, case.expected, reference.TOLERANCE)
    assert scorer.backend != "scalar" or max(errors) < reference.MEAN_TOLERANCE


@pytest.mark.parametrize("gpu", ["stand-in", "cuda"])
@pytest.mark.parametrize("name", RECIPES)
def test_family_agrees_with_transformers_in_every_placement(build_dir, scorer_for, tiny, name, gpu):
    if gpu == "cuda":
        scorer_for("cuda")
    case = tiny(name)
    assert_close_in_every_placement(build_dir, gpu, case.gguf, case.tokens, case.expected, reference.TOLERANCE)


def test_gguf_with_query_key_and_value_in_one_tensor_agrees_with_transformers(scorer_for, tiny, tmp_path):
    case = tiny("qwen2_moe")
    settings, weights = case.model.recipe.export(case.model)
    for name in [name for name in weights if ".attn_q." in name]:
        parts = [weights.pop(name.replace("attn_q", f"attn_{part}")) for part in "qkv"]
        weights[name.replace("attn_q", "attn_qkv")] = torch.cat(parts)
    tensors = [exported_tensor(name, values) for name, values in weights.items()]
    fused = write_gguf(tmp_path / "fused.gguf", settings | tokenizer_metadata(tokenizer()), tensors)
    scorer_for("scalar").check(fused, case.tokens, case.expected, reference.TOLERANCE)


def test_chunks_that_straddle_pages_and_the_window_agree_with_transformers(scorer, tiny):
    case = tiny("mixtral_window")
    chunks = [3, 37, 65]
    answers = scorer.each(case.tokens, [(case.gguf, "--chunk", chunk) for chunk in chunks])
    for chunk, actual in zip(chunks, answers, strict=True):
        reference.assert_close(actual, case.expected, reference.TOLERANCE, f"chunks of {chunk} on {scorer.backend}")


@pytest.mark.parametrize("backend", ["scalar", "cuda"])
def test_attention_memory_of_8_bits_stays_near_transformers(scorer_for, tiny, backend):
    """On a dense model, since so much rounding could change a router's choice."""
    case = tiny("qwen3")
    runs = [(case.gguf, "--attention-memory", "8bit", "--chunk", chunk) for chunk in (1, 37)]
    for actual in scorer_for(backend).each(case.tokens, runs):
        reference.assert_close(actual, case.expected, 0.1, f"8 bits on {backend}")
        assert np.abs(actual - case.expected).mean() < 0.02


@pytest.mark.parametrize("container", ["folder", "gguf"])
def test_greedy_chat_takes_the_tokens_that_transformers_finds_likeliest(sluice, tiny, container):
    case = tiny("qwen3")
    question = "Is the other one in the inner bay?"
    prompt = tokenizer().apply_chat_template(
        [{"role": "user", "content": question}], add_generation_prompt=True, return_dict=False
    )
    flags = ["--temperature", 0, "--max-tokens", 24, "--json"]
    answer = json.loads(sluice("run", getattr(case, container), question, *flags).stdout)

    assert answer["profile"]["prompt_tokens"] == len(prompt)
    assert len(answer["tokens"]) == 24
    choices = reference.all_logprobs(case.model, prompt + answer["tokens"])[len(prompt) - 1 : -1]
    taken = choices[range(24), answer["tokens"]].numpy()
    assert taken == pytest.approx(choices.amax(-1).numpy(), abs=2 * reference.TOLERANCE)
    assert answer["logprobs"] == pytest.approx(taken, abs=reference.TOLERANCE)
