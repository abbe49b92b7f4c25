"""The sampler draws from the distribution that transformers' logits processors give."""

import json
import subprocess

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

DRAWS = 20000
PROMPT = [3, 5, 5, 8, 13, 21]
LOGITS = torch.randn(43, generator=torch.Generator().manual_seed(0)) * 1.5


@pytest.fixture
def draw(build_dir):
    def run(logits=LOGITS, **options):
        request = json.dumps({"logits": logits.tolist(), "prompt": PROMPT, **options})
        done = subprocess.run([build_dir / "tests/sampler_probe"], input=request, capture_output=True, text=True)
        return json.loads(done.stdout) if done.returncode == 0 else done.stderr

    return run


def expected_distribution(options):
    scores = LOGITS[None].clone()
    for token, bias in options.get("logit_bias", []):
        scores[0, token] += bias
    processors = {
        "repetition_penalty": transformers.RepetitionPenaltyLogitsProcessor,
        "temperature": transformers.TemperatureLogitsWarper,
        "top_k": transformers.TopKLogitsWarper,
        "top_p": transformers.TopPLogitsWarper,
        "min_p": transformers.MinPLogitsWarper,
    }
    for name, processor in processors.items():
        if name in options:
            scores = processor(options[name])(torch.tensor([PROMPT]), scores)
    return scores[0].softmax(-1)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"temperature": 0.5},
        {"top_k": 5},
        {"top_p": 0.7},
        {"top_p": 0.0},
        {"min_p": 0.15},
        {"repetition_penalty": 1.8},
        {"logit_bias": [[1, 4.0], [int(LOGITS.argmax()), -100.0]]},
        {"temperature": 1.6, "top_k": 20, "top_p": 0.85, "min_p": 0.2, "repetition_penalty": 1.3},
    ],
    ids=str,
)
def test_draws_follow_transformers(draw, options):
    answers = torch.tensor(draw(answers=DRAWS, **options))[:, 0]
    tokens = answers[:, 0].long()
    expected = expected_distribution(options)
    counts = tokens.bincount(minlength=len(LOGITS))
    assert counts[expected == 0].sum() == 0
    assert ((counts - DRAWS * expected).abs() <= 4.5 * (DRAWS * expected).sqrt() + 2).all()
    assert torch.allclose(answers[:, 1], LOGITS.log_softmax(-1)[tokens], atol=1e-5)


def test_frequency_and_presence_penalties_count_the_answer_alone(draw):
    (answer,) = draw(answers=1, length=60, temperature=0, frequency_penalty=0.3, presence_penalty=0.7)
    uses = torch.zeros(len(LOGITS))
    for token, _ in answer:
        assert token == (LOGITS - 0.3 * uses - 0.7 * (uses > 0)).argmax()
        uses[token] += 1


def test_same_seed_gives_same_answer(draw):
    first, second = draw(answers=2, length=30)
    assert draw(answers=1, length=30) == [first] != [second]


def test_logits_that_are_not_numbers_are_an_error(draw):
    assert "not numbers" in draw(torch.tensor([float("inf")] * 30), answers=1)


@pytest.mark.parametrize("top_k", [1, 7, 30])
def test_large_vocabulary_gives_up_exactly_its_likeliest_tokens(draw, top_k):
    logits = torch.randn(5003, generator=torch.Generator().manual_seed(top_k))
    logits[-1], logits[300] = 5, 6  # in the last, short run; and beside another candidate
    logits[301] = 9
    drawn = {token for ((token, _),) in draw(logits, answers=1000, top_k=top_k, temperature=50)}
    assert drawn == set(logits.topk(top_k).indices.tolist())
    assert draw(logits, answers=1, temperature=0)[0][0][0] == 301
