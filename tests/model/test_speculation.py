"""Steps that verify drafts give what plain steps do, in every placement, and drafters guess what they should."""

import functools
import json
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest

from model import reference, tiny_models
from model.prediction_heads import Predicting
from server.running import Server

OPENING = 40  # tokens that the probe prefills
# Full attention, a window, each kind of state, an indexer, and pooled rows.
KINDS = ["granite_moe", "mixtral_window", "qwen3_next", "nemotron_h", "lfm2_moe", "deepseek_v32", "deepseek_v4"]
STAND_INS = ["gpu", "tiers", "split"]
TOKENS = np.random.default_rng(0).integers(len(tiny_models.VOCABULARY), size=reference.TOKEN_COUNT).tolist()
REPETITIVE = ["one two three four " * 4, "--raw", "--max-tokens", 80, "--logit-bias", "265=-inf", "--threads", 1]


@pytest.fixture(scope="module")
def probe(build_dir):
    def run(model, tokens, trials):
        request = json.dumps({"tokens": tokens, "trials": [{"drafts": True} | trial for trial in trials]})
        return json.loads(subprocess.check_output([build_dir / "tests/drafts_probe", model], input=request, text=True))

    return run


@pytest.fixture(scope="module")
def predicting(tmp_path_factory):
    root = tmp_path_factory.mktemp("heads")

    @functools.cache
    def make(name):
        made = Predicting(tiny_models.RECIPES[name])
        return SimpleNamespace(
            reference=made, gguf=made.save_gguf(root / f"{name}.gguf"), folder=made.save_folder(root / name)
        )

    return make


def share_equal(guesses, expected):
    """A router's or the head's near tie may fall either way."""
    assert len(guesses) > 20
    return np.mean([guess[1:] == wanted for guess, wanted in zip(guesses, expected, strict=True)])


@pytest.mark.parametrize("name", KINDS)
def test_verified_tokens_get_the_bits_of_plain_steps(probe, tiny, name):
    case = tiny(name)
    trials = [{"device": "cpu", "drafts": False}, {"device": "cpu"}, *({"device": device} for device in STAND_INS)]
    plain, verified, *placed = probe(case.gguf, case.tokens, trials)
    assert verified["logprobs"] == plain["logprobs"]
    for result, trial in zip([verified, *placed], trials[1:], strict=True):
        reference.assert_close(np.array(result["logprobs"]), case.expected[OPENING:], reference.TOLERANCE, str(trial))


@pytest.mark.parametrize("name", KINDS)
def test_verified_tokens_are_right_on_cuda(probe, tiny, scorer_for, name):
    scorer_for("cuda")
    case = tiny(name)
    [result] = probe(case.gguf, case.tokens, [{"device": "cuda", "drafter": str(tiny("qwen3_moe").gguf)}])
    reference.assert_close(np.array(result["logprobs"]), case.expected[OPENING:], reference.TOLERANCE, name)


def test_quantised_weights_and_a_long_context_get_the_same_bits_too(probe, sluice, tmp_path):
    recipe = tiny_models.GRANITE_MOE.varied(
        hidden_size=256, intermediate_size=256, max_position_embeddings=2048, num_hidden_layers=1
    )
    sluice("quantize", tiny_models.save_folder(tiny_models.build(recipe), tmp_path / "model"), tmp_path / "q.gguf")
    trials = [{"device": "cpu", "drafts": drafts} for drafts in (False, True)]
    plain, verified = probe(tmp_path / "q.gguf", 8 * TOKENS, trials)
    assert verified["logprobs"] == plain["logprobs"]


@pytest.mark.parametrize("name", ["glm4_moe", "deepseek_v32", "qwen3_next", "qwen3_5_moe"])
def test_prediction_head_guesses_as_its_reference_does(probe, predicting, name):
    case = predicting(name)
    results = probe(case.gguf, TOKENS, [{"device": device, "drafter": "head"} for device in ["cpu", *STAND_INS]])
    results += probe(case.folder, TOKENS, [{"device": "cpu", "drafter": "head"}])
    expected = case.reference.guesses(TOKENS, [guess[0] for guess in results[0]["guesses"]])
    assert min(share_equal(result["guesses"], expected) for result in results) > 0.9
    [plain] = probe(case.gguf, TOKENS, [{"device": "cpu", "drafts": False}])
    assert results[0]["logprobs"] == plain["logprobs"]


@pytest.mark.parametrize("name", ["glm4_moe", "qwen3_5_moe"])
def test_quantising_keeps_the_prediction_head(probe, predicting, sluice, tmp_path, name):
    case = predicting(name)
    sluice("quantize", case.folder, tmp_path / "q.gguf", "--type", "Q8_0")
    [result] = probe(tmp_path / "q.gguf", TOKENS, [{"device": "cpu", "drafter": "head"}])
    expected = case.reference.guesses(TOKENS, [guess[0] for guess in result["guesses"]])
    assert share_equal(result["guesses"], expected) > 0.6


@pytest.mark.parametrize("name", ["glm4_moe", "qwen3_next", "qwen3_5_moe"])
def test_llama_cpp_loads_what_was_quantised_with_a_head(predicting, sluice, llama_tool, tmp_path, name):
    sluice("quantize", predicting(name).folder, tmp_path / "q.gguf", "--type", "Q8_0")
    command = [llama_tool("llama-simple"), "-m", tmp_path / "q.gguf", "-n", "1", "hi"]
    result = subprocess.run(command, capture_output=True, check=False)
    assert result.returncode == 0, result.stderr[-500:]


def test_draft_model_guesses_its_own_greedy_tokens(probe, tiny):
    draft = tiny("qwen3_moe")
    trials = [{"device": device, "drafter": str(draft.gguf)} for device in ["cpu", *STAND_INS]]
    results = probe(tiny("qwen3_next").gguf, draft.tokens, trials)
    firsts = reference.all_logprobs(draft.model, draft.tokens).argmax(-1).tolist()
    expected = [
        [firsts[at], int(reference.all_logprobs(draft.model, [*draft.tokens[: at + 1], firsts[at]])[-1].argmax())]
        for at, *_ in results[0]["guesses"]
    ]
    assert min(share_equal(result["guesses"], expected) for result in results) > 0.9


@pytest.mark.parametrize("sampling", [[], ["--temperature", 0.7, "--seed", 3, "--repetition-penalty", 1.1]])
def test_run_answers_the_same_with_every_drafter(sluice, predicting, tiny, sampling):
    def answer(*flags):
        model = predicting("qwen3_5_moe").gguf
        return json.loads(sluice("run", model, *REPETITIVE, "--device", "cpu", "--json", *sampling, *flags).stdout)

    plain = answer("--speculate", "off")
    assert plain["profile"]["draft_tokens"] == 0
    for flags in [], ["--speculate", "mtp"], ["--draft-model", tiny("llama").gguf]:
        drafted = answer(*flags)
        assert (drafted["tokens"], drafted["logprobs"]) == (plain["tokens"], plain["logprobs"])
        assert drafted["profile"]["draft_tokens"] > 0 or not flags


def test_server_answers_the_same_and_keeps_the_drafters_pages(build_dir, predicting, tmp_path):
    model = predicting("qwen3_5_moe").gguf
    usual = {"max_tokens": 60, "seed": 1, "temperature": 0.3, "logit_bias": {265: -100}, "frequency_penalty": 0.1}
    schema = {"type": "json_schema", "json_schema": {"name": "list", "schema": {"enum": [[1, 2, 3] * 5, [1, 2] * 7]}}}
    chat = {"messages": [{"role": "user", "content": "[1, 2, 3, 1, 2, 3, 1, 2, 3]"}], "response_format": schema}
    requests = [
        ("/v1/completions", usual | {"prompt": TOKENS, "logprobs": 2}),
        ("/v1/completions", usual | {"prompt": [TOKENS[:50], TOKENS[50:120]], "stop": ["e", "a"]}),
        ("/v1/completions", usual | {"prompt": 3 * TOKENS + TOKENS[:40], "max_tokens": None}),
        ("/v1/chat/completions", chat | {"temperature": 0}),
    ]

    def replies(kind):
        flags = ["--device", "cpu", "--threads", 1, "--speculate", kind]
        with Server([build_dir / "sluice", "serve", model], tmp_path, *flags) as server:
            found = [server.post(route, body).json() for route, body in requests]
            turns = server.get("/profile").json()["turns"]
        drafts = sum(turn["draft_tokens"] for turn in turns)
        return [reply["choices"] for reply in found], turns[0]["cached_tokens"] > 0, drafts > 0

    plain = replies("off")[0]
    assert plain[2][0]["finish_reason"] == "length"
    assert [replies("mtp"), replies("mtp")] == [(plain, False, True), (plain, True, True)]


def test_plan_counts_a_drafter_in_the_minimum(sluice, predicting):
    def plan(*flags):
        return json.loads(sluice("plan", predicting("glm4_moe").gguf, "--device", "cpu", "--json", *flags).stdout)

    off, ngram, head = (plan("--speculate", kind) for kind in ("off", "ngram", "mtp"))
    assert [each["speculates"] for each in (off, ngram, head)] == [False, True, True]
    assert (ngram["minimum_memory_bytes"], ngram["drafter_bytes"]) == (off["minimum_memory_bytes"], 0)
    assert head["minimum_memory_bytes"] - off["minimum_memory_bytes"] >= head["drafter_bytes"] - (1 << 20) > 0
    assert head["context_bytes_per_token"] == off["context_bytes_per_token"] * 4 // 3


def test_unfit_drafters_are_refused_with_the_reason(sluice, tiny, tmp_path):
    def refusal(name, *flags):
        result = sluice("run", tiny(name).folder, "hello", *flags, check=False)
        assert result.returncode != 0
        return result.stderr

    reordered = tiny_models.save_folder(tiny("llama").model, tmp_path / "reordered")
    definition = json.loads((reordered / "tokenizer.json").read_text())
    vocabulary = definition["model"]["vocab"]
    vocabulary["x"], vocabulary["y"] = vocabulary["y"], vocabulary["x"]
    (reordered / "tokenizer.json").write_text(json.dumps(definition))
    assert "another vocabulary" in refusal("llama", "--draft-model", reordered)
    assert "recurrent or windowed" in refusal("llama", "--draft-model", tiny("lfm2_moe").gguf)
    assert "does not go with" in refusal("llama", "--draft-model", reordered, "--speculate", "off")
    assert "runs no prediction head" in refusal("llama", "--speculate", "mtp")
    assert "holds no prediction head" in refusal("qwen3_next", "--speculate", "mtp")
