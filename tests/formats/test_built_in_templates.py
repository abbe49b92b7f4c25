"""The templates that stand in for DeepSeek's Python encoders."""

import json

import pytest

from formats.samples import CALL, QUESTION, WRITE, call, calls_of, says
from server.scripts import save_scripted_model

CALLS = says("assistant", "So.", reasoning_content="Hm.", tool_calls=[call("a", *CALL), call("b", *CALL)])
AGENT = [QUESTION, CALLS, says("tool", "One.", tool_call_id="a"), says("tool", "Two.", tool_call_id="b")]
TALK = [says("system", "Be brief."), QUESTION, says("assistant", "This.", reasoning_content="Hm."), QUESTION]
START = "<｜begin▁of▁sentence｜>"


@pytest.fixture
def render(sluice, tmp_path):
    def run(family, request, template=None):
        folder = save_scripted_model(tmp_path / family, template)
        (folder / "config.json").write_text(json.dumps({"model_type": family}))
        return json.loads(sluice("template", folder, "--json", stdin=json.dumps(request)).stdout)

    return run


@pytest.mark.parametrize("thinking", [False, True])
@pytest.mark.parametrize(
    "chat",
    [
        {"messages": TALK},
        {"messages": TALK[:1] + AGENT, "tools": [WRITE]},
        {"messages": TALK + AGENT, "tools": [WRITE, WRITE]},
    ],
    ids=["talk", "agent", "both"],
)
def test_v4_gives_the_prompt_of_the_template_that_ggufs_carry(render, templates, reference, chat, thinking):
    request = chat | {"chat_template_kwargs": {"thinking": thinking, "bos_token": START}}
    assert render("deepseek_v4", request) == reference(templates["deepseek-ai-DeepSeek-V4"], request)


def test_v32_keeps_reasoning_until_the_user_speaks_again(render):
    prompt = render("deepseek_v32", {"messages": TALK[:3] + AGENT, "chat_template_kwargs": {"thinking": True}})
    asked = "<｜User｜>What now?<｜Assistant｜>"
    assert prompt.startswith(
        f"{START}Be brief.{asked}</think>This.<｜end▁of▁sentence｜>{asked}<think>Hm.</think>So.\n\n"
    )
    results = "<function_results>\n<result>One.</result>\n<result>Two.</result>\n</function_results>"
    assert prompt.endswith(f"</｜DSML｜function_calls><｜end▁of▁sentence｜>\n\n{results}\n\n<think>")


@pytest.mark.parametrize(("family", "name"), [("deepseek_v32", "deepseek-v3.2"), ("deepseek_v4", "deepseek-v4")])
def test_calls_that_it_writes_are_read_back(codec, pytestconfig, family, name):
    source = (pytestconfig.rootpath / "src" / "text" / "templates" / f"{family}.jinja").read_text()
    chat = {"messages": [QUESTION], "tools": [WRITE], "reasons": True}
    first, second = (codec(source, chat | {"messages": messages})["prompt"] for messages in ([QUESTION], AGENT))
    assert second.startswith(first)
    result = codec(source, chat, answers=[second[len(first) :].split("<｜end▁of▁sentence｜>")[0]])
    (answer,) = result["answers"]
    assert (result["format"], answer["reasoning"], answer["content"]) == (name, "Hm.", "So.")
    assert calls_of(answer) == [CALL, CALL]


def test_a_models_own_template_comes_first(render):
    assert render("deepseek_v4", {"messages": [QUESTION]}, "Mine.") == "Mine."
