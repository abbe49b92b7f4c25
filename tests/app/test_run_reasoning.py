"""`sluice run` keeps a model's reasoning apart from its answer."""

import json
import shutil

import pytest

LETTERS = ["--logit-bias", "64=100", "--max-tokens", 5, "--device", "cpu"]


@pytest.fixture
def thinker(chatty, tmp_path):
    """Its prompt opens a block of reasoning, which a model that repeats one letter never closes."""
    folder = shutil.copytree(chatty, tmp_path / "thinker")
    (folder / "chat_template.jinja").write_text("{% for m in messages %}{{ m.content }}{% endfor %}<think>")
    return folder


def test_program_that_does_not_ask_gets_the_whole_text(sluice, thinker):
    answer = json.loads(sluice("run", thinker, "Why?", "--json", *LETTERS).stdout)
    assert (len(answer["text"]), answer["reasoning"]) == (5, "")
    assert sluice("run", thinker, "Why?", *LETTERS).stdout == answer["text"] + "\n"


def test_reasoning_goes_to_standard_error_and_to_a_field_of_its_own(sluice, thinker):
    flags = ["--reasoning-effort", "low", *LETTERS]
    answer = json.loads(sluice("run", thinker, "Why?", "--json", *flags).stdout)
    assert (answer["text"], len(answer["reasoning"])) == ("", 5)
    streamed = sluice("run", thinker, "Why?", *flags)
    assert streamed.stdout == "\n" and answer["reasoning"] in streamed.stderr.splitlines()


def test_reasoning_can_be_turned_off(sluice, thinker):
    answer = json.loads(sluice("run", thinker, "Why?", "--json", "--reasoning-effort", "none", *LETTERS).stdout)
    assert (len(answer["text"]), answer["reasoning"]) == (5, "")
