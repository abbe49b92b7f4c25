"""`sluice serve` on real weights: its answers, its budget, and what it says at the start."""

import json
import os
import random
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from model import tiny_models
from server.running import Server


@pytest.fixture
def serve(build_dir, tmp_path):
    return lambda model, *flags: Server([build_dir / "sluice", "serve", model], tmp_path, "--device", "cpu", *flags)


def text(letters, seed):
    return "".join(random.Random(seed).choices("abcdefgh ijklmnop", k=letters))


def complete(server, prompt, **fields):
    """The log-probabilities of a greedy answer, and how many of its prompt's tokens were cached."""
    request = {"prompt": prompt, "max_tokens": 8, "temperature": 0, "logprobs": 0, "logit_bias": {"265": -100}}
    response = server.post("/v1/completions", request | fields)
    assert response.status == 200, response.text
    reply = response.json()
    return reply["choices"][0]["logprobs"]["token_logprobs"], reply["usage"]["prompt_tokens_details"]["cached_tokens"]


def test_answer_is_that_of_run_whether_its_prompt_was_cached_or_not(sluice, serve, chatty):
    prompt = text(200, 1)
    ran = sluice("run", chatty, prompt, "--raw", "--json", "--device", "cpu", "--max-tokens", 8, "--temperature", 0)
    with serve(chatty) as server:
        complete(server, prompt[:90] + text(50, 2))
        (partly, some), (wholly, most) = complete(server, prompt), complete(server, prompt)
    assert 80 < some < 100 < most
    assert partly == wholly == json.loads(ran.stdout)["logprobs"]


def test_batched_answers_agree_with_lone_ones(serve, chatty):
    prompts = [text(20 + 30 * seed, seed) for seed in range(8)]
    with serve(chatty, "--prefix-cache", "off", "--isa", "scalar") as server:
        alone = [complete(server, prompt)[0] for prompt in prompts]
        request = {"prompt": prompts, "max_tokens": 8, "temperature": 0, "logprobs": 0, "logit_bias": {"265": -100}}
        together = server.post("/v1/completions", request).json()
    assert together["profile"]["mean_batch"] > 4
    for lone, choice in zip(alone, together["choices"], strict=True):
        assert choice["logprobs"]["token_logprobs"] == pytest.approx(lone, abs=1e-3)


def test_windowed_model_resumes_where_its_history_was_edited(serve, tmp_path):
    model = tiny_models.save_folder(tiny_models.build(tiny_models.RECIPES["mixtral_window"]), tmp_path / "windowed")
    history = [random.Random(place).randrange(200) for place in range(300)]
    edited = [*history[:290], 201, *history[291:]]
    with serve(model, "--prefix-cache", "memory") as server:
        complete(server, history)
        resumed, cached = complete(server, edited)
    with serve(model, "--prefix-cache", "off") as server:
        assert (resumed, cached) == (complete(server, edited)[0], 290)


def test_many_long_requests_stay_under_one_budget(serve, hungry, build_dir):
    if "SLUICE_SANITIZE:STRING=\n" not in (build_dir / "CMakeCache.txt").read_text():
        pytest.skip("a sanitizer takes memory of its own")
    with serve(hungry, "--memory", "300M", "--context", 1024) as server, ThreadPoolExecutor(8) as pool:
        oversized = pool.map(lambda _: server.post("/v1/completions", {"prompt": "a" * 10**6}).status, range(4))
        answers = list(pool.map(lambda seed: complete(server, text(500, seed))[0], range(8)))
        assert list(oversized) == [400] * 4 and all(len(answer) == 8 for answer in answers)
        assert sum(turn["disk_bytes"] for turn in server.get("/profile").json()["turns"]) > hungry.stat().st_size
        peak_kib = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1])
    assert 100 < peak_kib / 1024 <= 300


def test_model_cut_short_while_in_use_fails_requests_until_it_is_restored(serve, hungry, tmp_path):
    model = shutil.copy(hungry, tmp_path / "copy.gguf")
    with serve(model, "--memory", "260M", "--context", 512) as server:
        os.truncate(model, 2**20)
        failed = server.post("/v1/completions", {"prompt": text(100, 1)})
        assert failed.status == 500 and "cut short" in failed.json()["error"]["message"]
        shutil.copyfile(hungry, model)
        assert len(complete(server, text(100, 1))[0]) == 8


def test_start_names_the_context_and_warns_of_a_small_one(serve, chatty):
    with serve(chatty, "--context", 256) as server:
        assert "context of 256 tokens" in server.output() and "need a context of 32768" in server.output()
    with serve(chatty, "--json") as server:
        assert json.loads(server.output().splitlines()[-1]) == {
            "address": server.url,
            "model": "my modèle",
            "context": 512,
        }


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        (["--prefix-cache", "yes"], "on, memory, off"),
        (["--api-key", ""], "Choose another"),
        (["--max-body", "1"], "1K"),
        (["-c", "4096"], "--context"),
    ],
)
def test_wrong_flag_is_refused_before_the_model_is_looked_for(sluice, flags, remedy):
    result = sluice("serve", "absent.gguf", *flags, check=False)
    assert result.returncode == 2 and remedy in result.stderr
