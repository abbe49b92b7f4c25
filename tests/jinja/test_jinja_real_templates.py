"""Real templates and real models, against transformers' apply_chat_template."""

import json

import pytest

from jinja.conversations import ANSWER, ONE_CALL, QUESTION, REQUESTS, SYSTEM, THANKS, TOOLS, call, request, result, say


def compare(probe, reference, source, requests):
    """Pairs of expected and rendered text by name. A template may print the time, so either side of the run will do."""
    before = [reference(source, asked) for asked in requests.values()]
    answers = probe([{"source": source, "request": asked} for asked in requests.values()])
    return {
        name: (early if early == answer.get("text") else reference(source, asked), answer.get("text"))
        for (name, asked), early, answer in zip(requests.items(), before, answers, strict=True)
    }


def test_every_template_renders_or_fails_as_in_transformers(probe, reference, templates):
    for name, source in templates.items():
        pairs = compare(probe, reference, source, REQUESTS)
        for case, (expected, rendered) in pairs.items():
            assert rendered == expected, (name, case)
        assert any(expected for expected, _ in pairs.values()), name


def test_a_long_conversation_stays_inside_the_limits(probe, templates):
    turn = [*ONE_CALL, ANSWER]
    requests = [
        request(SYSTEM, *turn, THANKS, tools=TOOLS),
        request(SYSTEM, *turn * 500, THANKS, tools=TOOLS),
        request(say("user", "é <b>\n" * 150_000), ANSWER, THANKS, tools=TOOLS),
    ]
    for name, source in templates.items():
        short, long, large = probe([{"source": source, "request": asked} for asked in requests])
        if "text" in short:
            assert long.get("text", "").count("Wie ist") == 500 * short["text"].count("Wie ist"), (name, long)
            assert large.get("text", "").count("é <b>") == 150_000, (name, large)


@pytest.mark.parametrize("folder", ["granite_dir", "smollm_dir"])
def test_a_real_model_gives_the_text_and_ids_of_transformers(request, probe, folder):
    from transformers import AutoTokenizer

    path = request.getfixturevalue(folder)
    tokenizer = AutoTokenizer.from_pretrained(path)
    requests = [
        {name: value for name, value in asked.items() if name != "chat_template_kwargs"} for asked in REQUESTS.values()
    ]
    for asked, answer in zip(requests, probe([{"model": str(path), "request": r} for r in requests]), strict=True):
        options = {"conversation": asked.pop("messages"), "add_generation_prompt": True, **asked}
        assert answer["text"] == tokenizer.apply_chat_template(**options, tokenize=False)
        assert answer["ids"] == tokenizer.apply_chat_template(**options, return_dict=False)


def parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


def exchange(content=lambda text: text, arguments=lambda value: value, role="system", said=""):
    asking = say("assistant", said, tool_calls=[call(1, "get_weather", arguments({"city": "Oslo"}))])
    first = [say(role, content("Rule")), say("user", content("Question")), asking]
    return request(
        *first, result(1, "get_weather", content("Result")), say("assistant", content("Answer")), THANKS, tools=TOOLS
    )


@pytest.mark.parametrize(
    "variant",
    [
        pytest.param(exchange(content=parts), id="parts"),
        pytest.param(exchange(arguments=json.dumps), id="string arguments"),
        pytest.param(exchange(role="developer"), id="developer"),
        pytest.param(exchange(said=None), id="null content"),
    ],
)
def test_what_clients_send_shows_all_that_the_plain_form_shows(probe, templates, variant):
    def shown(text):
        words = ["Rule", "Question", "Result", "Answer", "Oslo", "None", '\\"city', "'text'", '"text"']
        return [word for word in words if word in text]

    for name, source in templates.items():
        plain, varied = probe([{"source": source, "request": asked} for asked in (exchange(), variant)])
        if "text" in plain:
            assert shown(varied.get("text", "")) == shown(plain["text"]), (name, varied)


@pytest.mark.parametrize(
    ("name", "asked"),
    [
        ("Qwen3.5-4B", request(say("user", parts("One", "Two")))),
        ("Mistral-Small-3.2-24B-Instruct-2506", request(say("user", parts("One", "Two")))),
        ("openai-gpt-oss-120b", exchange(role="developer")),
        ("openai-gpt-oss-120b", exchange(said=None)),
        ("Qwen-Qwen3-0.6B", exchange(arguments=lambda _: '{"city":"Oslo"}')),
        ("meetkai-functionary-medium-v3.2", exchange(arguments=lambda _: '{"city":"Oslo"}')),
        ("meta-llama-Llama-3.1-8B-Instruct", request(QUESTION, say("tool", [{"temp": 21}]))),
    ],
)
def test_a_form_that_the_template_handles_is_left_alone(probe, reference, templates, name, asked):
    expected, rendered = compare(probe, reference, templates[name], {name: asked})[name]
    assert expected is not None
    assert rendered == expected
