"""/v1/completions through the openai package: its forms on a scripted model, and its numbers on a real one."""

import copy
import json

import openai
import pytest
import torch
import transformers

from model import tiny_models
from server.scripts import END, script

# Keys and values are stored at half precision.
TOLERANCE = 0.02
TEXT = "the theory in the other"


def as_documented(reply):
    """OpenAI sends nulls that its document leaves out: before a choice ends, and for a prompt's first token."""
    reply = copy.deepcopy(reply)
    if reply.get("usage", 0) is None:
        del reply["usage"]
    for choice in reply["choices"]:
        choice["finish_reason"] = choice["finish_reason"] or "stop"
        scores = choice["logprobs"]
        if scores and scores["token_logprobs"][:1] == scores["top_logprobs"][:1] == [None]:
            del scores["token_logprobs"][0], scores["top_logprobs"][0]
    return reply


def add_up(chunks):
    choices = {}
    for part in (choice for chunk in chunks for choice in chunk["choices"]):
        choice = choices.setdefault(part["index"], {"text": "", "logprobs": None, "finish_reason": None})
        assert choice["finish_reason"] is None
        choice |= {
            "index": part["index"],
            "text": choice["text"] + part["text"],
            "finish_reason": part["finish_reason"],
        }
        if part["logprobs"]:
            before = choice["logprobs"] or {}
            choice["logprobs"] = {name: before.get(name, []) + rows for name, rows in part["logprobs"].items()}
    return {"choices": [choices[index] for index in sorted(choices)], "usage": chunks[-1]["usage"]}


@pytest.fixture(params=["whole", "streamed"])
def complete(request, conforms):
    def ask(server, prompt, **options):
        if request.param == "streamed":
            options |= {"stream": True, "stream_options": {"include_usage": True}}
        reply = server.openai().completions.create(model="any", prompt=prompt, **options)
        parts = [part.to_dict(warnings=False) for part in (reply if request.param == "streamed" else [reply])]
        for part in parts:
            conforms("CreateCompletionResponse", as_documented(part))
        return add_up(parts)

    return ask


@pytest.fixture(scope="module")
def reference(tiny_dir):
    return transformers.AutoModelForCausalLM.from_pretrained(tiny_dir).requires_grad_(False)


def texts(reply):
    return [choice["text"] for choice in reply["choices"]]


def ids(text):
    return list(text.encode())


def test_prompt_is_a_text_or_token_ids_or_a_list_of_either(complete, scripted):
    one, two = script("one"), script("two")
    assert texts(complete(scripted, one)) == texts(complete(scripted, ids(one))) == ["one"]
    assert texts(complete(scripted, [ids(one), ids(two)])) == ["one", "two"]
    reply = complete(scripted, [one, two], n=2)
    assert texts(reply) == ["one", "one", "two", "two"]
    assert (reply["usage"]["prompt_tokens"], reply["usage"]["completion_tokens"]) == (len(one + two), 16)


def test_answer_has_sixteen_tokens_unless_told_otherwise(complete, scripted):
    [choice] = complete(scripted, script("a", times=30))["choices"]
    assert (choice["text"], choice["finish_reason"]) == ("a" * 16, "length")


def test_text_is_not_taken_apart_and_ends_at_a_stop_string(complete, scripted):
    [choice] = complete(scripted, script(" <think>a\n\nb"), stop=["\n\n"])["choices"]
    assert (choice["text"], choice["finish_reason"]) == (" <think>a", "stop")


def test_echo_puts_each_prompt_before_its_answers(complete, scripted):
    one, two = "é" + script("one"), script("two")
    assert texts(complete(scripted, [one, two], echo=True, n=2)) == [one + "one"] * 2 + [two + "two"] * 2
    assert texts(complete(scripted, ids(one), echo=True, max_tokens=0)) == [one]


def test_offsets_count_characters_of_the_prompt_and_its_answer(complete, scripted):
    prompt = "é" + script("aéb")
    end = len(prompt)
    scores = complete(scripted, prompt, logprobs=0)["choices"][0]["logprobs"]
    assert scores["tokens"] == ["a", r"bytes:\xc3", r"bytes:\xa9", "b", END]
    assert scores["text_offset"] == [end, end + 1, end + 1, end + 2, end + 3]
    assert [list(top) for top in scores["top_logprobs"]] == [[token] for token in scores["tokens"]]
    echoed = complete(scripted, prompt, logprobs=0, echo=True)["choices"][0]["logprobs"]
    assert echoed["text_offset"] == [0, *range(end), *scores["text_offset"]]


def test_stop_token_is_scored_too(complete, scripted):
    """lm-eval asks for one token after the text that it scores, and drops the last score whatever it is."""
    prompt = ids(script(""))
    [choice] = complete(scripted, [prompt], echo=True, logprobs=1, max_tokens=1)["choices"]
    assert (len(choice["logprobs"]["token_logprobs"]), choice["finish_reason"]) == (len(prompt) + 1, "stop")


@pytest.mark.parametrize("max_tokens", [0, 4])
def test_scores_are_those_of_transformers(complete, tiny, reference, max_tokens):
    prompt = torch.tensor([tiny_models.tokenizer().encode(TEXT * 8)])
    tokens = reference.generate(prompt, max_new_tokens=max_tokens, do_sample=False) if max_tokens else prompt
    expected = reference(tokens).logits[0, :-1].log_softmax(-1)

    [choice] = complete(tiny, TEXT * 8, echo=True, logprobs=3, max_tokens=max_tokens)["choices"]
    scores = choice["logprobs"]
    assert choice["text"] == tiny_models.tokenizer().decode(tokens[0])
    assert scores["token_logprobs"][0] is None and scores["top_logprobs"][0] is None
    chosen = expected.gather(1, tokens[0, 1:, None])[:, 0]
    assert scores["token_logprobs"][1:] == pytest.approx(chosen.tolist(), abs=TOLERANCE)
    for top, row in zip(scores["top_logprobs"][1:], expected, strict=True):
        assert list(top.values())[:3] == pytest.approx(row.topk(3).values.tolist(), abs=TOLERANCE)
    for token, offset in list(zip(scores["tokens"], scores["text_offset"], strict=True))[: prompt.shape[1]]:
        assert choice["text"].startswith(token, offset)


def test_chat_scores_are_those_of_transformers(tiny, reference):
    messages = [{"role": "user", "content": TEXT}]
    prompt = tiny_models.tokenizer().apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
    expected = reference(prompt["input_ids"]).logits[0, -1].log_softmax(-1).topk(5).values
    reply = tiny.openai().chat.completions.create(
        model="any", messages=messages, max_tokens=1, logprobs=True, top_logprobs=5
    )
    top = reply.choices[0].logprobs.content[0].top_logprobs
    assert [entry.logprob for entry in top] == pytest.approx(expected.tolist(), abs=TOLERANCE)


def sample(server, **options):
    reply = server.post("/v1/completions", {"prompt": TEXT, "max_tokens": 24, "logprobs": 0} | options)
    return [choice["logprobs"]["tokens"] for choice in reply.json()["choices"]]


@pytest.mark.parametrize("seed", [7, -7, 2**64 - 1])
def test_seed_repeats_answers_that_differ_from_each_other(tiny, seed):
    first, second = sample(tiny, temperature=1, seed=seed, n=2)
    assert first != second
    assert sample(tiny, temperature=1, seed=seed, n=2) == [first, second]
    assert sample(tiny, temperature=1, seed=8) != [first]


@pytest.mark.parametrize("narrow", [{"top_k": 1}, {"top_p": 0}, {"min_p": 1, "top_k": -1}])
def test_each_filter_can_leave_only_the_likeliest_token(tiny, narrow):
    assert sample(tiny, temperature=1, seed=1, **narrow) == sample(tiny, temperature=0)


@pytest.mark.parametrize("penalty", [{"frequency_penalty": 2}, {"presence_penalty": 2}, {"repetition_penalty": 10}])
def test_each_penalty_lessens_repetition(tiny, penalty):
    options = {"temperature": 0, "max_tokens": 100, "logit_bias": {tiny_models.COMMON["eos_token_id"]: -100}}
    [plain], [penalised] = sample(tiny, **options), sample(tiny, **options, **penalty)
    assert len(set(penalised)) > len(set(plain))


def test_schema_overrules_the_model(tiny):
    schema = {"type": "object", "properties": {"sure": {"type": "boolean"}}, "required": ["sure"]}
    form = {"type": "json_schema", "json_schema": {"name": "a", "schema": schema | {"additionalProperties": False}}}
    reply = tiny.post("/v1/completions", {"prompt": TEXT, "max_tokens": 200, "response_format": form})
    assert json.loads(texts(reply.json())[0]) in ({"sure": True}, {"sure": False})


def test_prompt_longer_than_the_context_has_openais_code(complete, tiny):
    with pytest.raises(openai.BadRequestError) as refusal:
        complete(tiny, [[1], [1] * 513])
    assert refusal.value.code == "context_length_exceeded"


@pytest.mark.parametrize(
    ("cause", "change"),
    [
        ("`prompt`", {"prompt": None}),
        ("`prompt`", {"prompt": []}),
        ("`prompt`", {"prompt": [1, -1]}),
        ("`prompt`", {"prompt": [1, "a"]}),
        ("`prompt[1]`", {"prompt": [[1], [2**32 + 1]]}),
        ("`prompt`", {"prompt": ["a"] * 65}),
        ("empty", {"prompt": ""}),
        ("`n`", {"prompt": ["a"] * 9, "n": 8}),
        ("`suffix`", {"suffix": "end"}),
        ("`best_of`", {"best_of": 2}),
        ("`logprobs`", {"logprobs": 21}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_done_is_refused_with_its_cause(scripted, conforms, cause, change):
    reply = scripted.post("/v1/completions", {"prompt": "a"} | change)
    assert reply.status == 400 and cause in conforms("ErrorResponse", reply.json())["error"]["message"]
