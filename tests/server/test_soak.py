"""A few seconds of the soak, and proof that it can tell a wrong answer from rounding."""

import json
import subprocess
import sys

import pytest

from server import soak
from server.soak import Answer, Step, compare

ALONE = Answer("a b", [Step(b"a", -0.1, {b"a": -0.1, b"x": -3}), Step(b" b", -0.7, {b" b": -0.7, b" c": -0.75})])


def run_soak(*arguments):
    # Without site packages, as on a machine that has none.
    result = subprocess.run([sys.executable, "-S", soak.__file__, *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads(result.stdout)


def test_a_crowd_gets_exact_answers_from_the_scripted_model(build_dir):
    report = run_soak("--seconds", 4, "--program", build_dir / "tests" / "scripted_server", "--", "--pages", 600)
    assert report["right"] and report["hang_ups"] and report["bad_requests"]


def test_a_crowd_gets_from_a_real_model_what_each_would_get_alone(build_dir, smollm_dir):
    few = ["--seconds", 2, "--clients", 6, "--cases", 3]
    report = run_soak(*few, "--program", build_dir / "sluice", "--model", smollm_dir, "--memory", "1G")
    assert report["right"] and report["budget_bytes"] == 1 << 30


def test_only_a_near_tie_excuses_another_answer():
    assert compare(Answer("a c d"), ALONE, 0.1) == 0
    for wrong in (Answer("x b"), Answer("a d"), Answer("a b c"), Answer(""), Answer("a b", [Step(b"a", -0.3, {})])):
        with pytest.raises(AssertionError):
            compare(wrong, ALONE, 0.1)
