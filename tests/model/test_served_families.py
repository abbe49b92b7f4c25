"""Every family through `sluice serve`. Neither what is kept of a conversation nor where changes an answer."""

import json
import random
import subprocess

import numpy as np
import pytest

from model import reference
from model.placements import MIB, least_memory_bytes
from model.scorer import Scorer
from model.tiny_models import END, RECIPES, VOCABULARY, build, save_gguf
from server.running import Server

# The first recipe of each.
FAMILIES = sorted({recipe.model_type: name for name, recipe in reversed(RECIPES.items())}.values())
# One of each kind of memory that a sequence has, with more experts than the least cache holds.
ROOMY = {
    "gpt_oss": {"intermediate_size": 768, "num_local_experts": 16},
    "glm_moe_dsa_shared": {"moe_intermediate_size": 768, "n_routed_experts": 16},
    "qwen3_next": {"moe_intermediate_size": 512, "shared_expert_intermediate_size": 1024, "num_experts": 12},
    "nemotron_h_latent": {
        "moe_intermediate_size": 2048,
        "moe_shared_expert_intermediate_size": 2048,
        "n_routed_experts": 16,
    },
    "deepseek_v4": {"moe_intermediate_size": 1024},
}
GREEDY = {"max_tokens": 6, "temperature": 0, "logprobs": 0, "logit_bias": {str(VOCABULARY.index(END)): -100}}
# How far before a prompt's end a recurrent or windowed model leaves snapshots.
CLOSING_TOKENS, RUNG_TOKENS = 8, 128
BITS = ["f16", "8bit"]


def complete(server, prompt):
    """How many tokens were cached, and the log-probabilities of the answer."""
    response = server.post("/v1/completions", GREEDY | {"prompt": prompt})
    assert response.status == 200, response.text
    reply = response.json()
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"], reply["choices"][0]["logprobs"]["token_logprobs"]


def read_bytes(server):
    return sum(turn["disk_bytes"] for turn in server.get("/profile").json()["turns"])


@pytest.fixture
def serve(build_dir, tmp_path):
    """Its servers share one folder of stored prefixes."""
    program = [build_dir / "sluice", "serve"]
    return lambda model, *flags: Server([*program, model], tmp_path, "--device", "cpu", "--threads", 1, *flags)


@pytest.mark.parametrize("name", FAMILIES)
def test_prefix_from_memory_or_disk_gives_the_answer_of_a_cold_start(serve, tiny, name):
    case = tiny(name)
    history = case.tokens + random.Random(0).choices(range(256), k=150)
    edited = [*history[:250], 256, *history[251:]]
    with serve(case.gguf, "--prefix-cache", "off") as server:
        opening, whole, after_edit = (complete(server, prompt)[1] for prompt in (case.tokens, history, edited))
        chat = server.post("/v1/chat/completions", {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 3})
        assert chat.status == 200 and chat.json()["usage"]["completion_tokens"] > 0, chat.text
    likeliest = reference.all_logprobs(case.model, case.tokens)[-1].topk(2).values.tolist()
    assert opening[0] in [pytest.approx(value, abs=reference.TOLERANCE) for value in likeliest]

    with serve(case.gguf) as server:
        assert complete(server, history) == (0, whole)
        cached, answer = complete(server, edited)
        assert len(history) - RUNG_TOKENS <= cached <= 250 and answer == after_edit
    with serve(case.gguf) as server:
        cached, answer = complete(server, history)
        assert cached >= len(history) - CLOSING_TOKENS and answer == whole


@pytest.mark.parametrize("name", FAMILIES)
def test_gpu_serves_the_likeliest_token_cold_and_from_a_prefix(build_dir, tmp_path, scorer_for, tiny, name):
    scorer_for("cuda")
    case = tiny(name)
    likeliest = reference.all_logprobs(case.model, case.tokens)[-1].topk(2).values.tolist()
    flags = ["--device", "cuda", "--gpu-memory", "2G", "--threads", 1]
    with Server([build_dir / "sluice", "serve", case.gguf], tmp_path, *flags) as server:
        (_, cold), (cached, warm) = (complete(server, case.tokens) for _ in range(2))
    assert cached >= len(case.tokens) - CLOSING_TOKENS
    for answer in (cold, warm):
        assert answer[0] in [pytest.approx(value, abs=reference.TOLERANCE) for value in likeliest]


@pytest.mark.parametrize("name", FAMILIES)
def test_8_bit_attention_memory_is_smaller_and_changes_little(sluice, tiny, name):
    case = tiny(name)
    flags = ["--device", "cpu", "--json", "--attention-memory"]
    wide, narrow = (json.loads(sluice("plan", case.gguf, "--memory", "1M", *flags, bits).stdout) for bits in BITS)
    assert narrow["context_bytes_per_token"] < wide["context_bytes_per_token"]
    scored = json.loads(sluice("score", case.gguf, "-", "--ids", *flags, "8bit", stdin=json.dumps(case.tokens)).stdout)
    assert np.median(np.abs(scored["logprobs"] - case.expected)) < reference.TOLERANCE


def test_stored_prefix_serves_only_the_attention_memory_that_made_it(serve, tiny):
    case = tiny("gpt_oss")
    cached = []
    for bits in BITS * 2:
        with serve(case.gguf, "--attention-memory", bits) as server:
            cached.append(complete(server, case.tokens)[0])
    assert cached == [0, 0, *[len(case.tokens) - CLOSING_TOKENS] * 2]


@pytest.fixture(scope="module", params=ROOMY)
def roomy(request, tmp_path_factory):
    model = build(RECIPES[request.param].varied(**ROOMY[request.param]))
    return save_gguf(model, tmp_path_factory.mktemp("roomy") / f"{request.param}.gguf")


def test_answers_side_by_side_from_streamed_experts_are_those_from_resident_ones(sluice, serve, roomy):
    prompts = [random.Random(seed).choices(range(256), k=60 + 40 * seed) for seed in range(4)]
    with serve(roomy, "--prefix-cache", "off") as server:
        resident = [complete(server, prompt)[1] for prompt in prompts]
        assert read_bytes(server) < roomy.stat().st_size

    flags = ["--prefix-cache", "memory", "--max-connections", 8, "--max-body", "64K", "--memory"]
    refusal = sluice("serve", roomy, "--device", "cpu", "--threads", 1, *flags, "1M", check=False).stderr
    with serve(roomy, *flags, least_memory_bytes(refusal) + 2 * MIB) as server:
        assert complete(server, prompts[0])[1] == resident[0]
        reply = server.post("/v1/completions", GREEDY | {"prompt": prompts}).json()
        assert read_bytes(server) > roomy.stat().st_size and reply["profile"]["mean_batch"] > 1
    together = [choice["logprobs"]["token_logprobs"] for choice in reply["choices"]]
    np.testing.assert_allclose(together, resident, atol=1e-3)


def test_memory_and_snapshots_that_two_devices_share_give_the_answer_of_one(sluice, build_dir, roomy):
    tokens = random.Random(0).choices(range(256), k=80)
    expected = Scorer(sluice, "scalar").logprobs(roomy, tokens)

    def probe(trials, tokens=()):
        usual = {"ram_share": 0, "misses": "gpu", "chunk": 0, "event": "snapshot", "loads_all": False, "starved": False}
        request = json.dumps({"tokens": tokens, "trials": [usual | trial for trial in trials]})
        return json.loads(subprocess.check_output([build_dir / "tests/tiers_probe", roomy], input=request, text=True))

    trials = [{"gpu_bytes": size} for size in range(16 * MIB, 64 * MIB, MIB // 2)]
    fitting = {
        plan["cpu_layers"]: trial for trial, plan in zip(trials, probe(trials), strict=True) if not plan["refusal"]
    }
    assert max(fitting) > 0
    for result in probe([fitting[0], fitting[max(fitting)]], tokens):
        mixed = np.array(result["logprobs"], float)
        given = ~np.isnan(mixed)
        reference.assert_close(mixed[given], expected[given], reference.TOLERANCE, "in mixed steps")
        reference.assert_close(np.array(result["again"]["logprobs"]), expected[64:], reference.TOLERANCE, "resumed")
