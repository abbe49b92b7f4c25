"""Every family through `sluice serve`: what it keeps of a conversation never changes an answer."""

import random

import pytest

from model import reference
from model.tiny_models import END, RECIPES, VOCABULARY
from server.running import Server

# The last recipe of each, which is a variant where there are any.
FAMILIES = sorted({recipe.model_type: name for name, recipe in RECIPES.items()}.values())
GREEDY = {"max_tokens": 6, "temperature": 0, "logprobs": 0, "logit_bias": {str(VOCABULARY.index(END)): -100}}
# How far before a prompt's end a recurrent or windowed model leaves snapshots.
CLOSING_TOKENS, RUNG_TOKENS = 8, 128


def complete(server, prompt):
    """How many tokens were cached, and the log-probabilities of the answer."""
    response = server.post("/v1/completions", GREEDY | {"prompt": prompt})
    assert response.status == 200, response.text
    reply = response.json()
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"], reply["choices"][0]["logprobs"]["token_logprobs"]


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
