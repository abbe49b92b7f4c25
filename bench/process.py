"""Runs the programs that the benchmark depends on, and reports their failures."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
# Models and builds of llama.cpp go here. Git ignores it.
WORK_FOLDER = ROOT / ".deps" / "bench"


class BenchError(Exception):
    """Ends the benchmark with its message, and no traceback."""


def progress(message: str) -> None:
    print(f"bench: {message}", file=sys.stderr, flush=True)


def output_of(command: Sequence[object], stdin: str = "", variables: Mapping[str, str] | None = None) -> str:
    words = [str(word) for word in command]
    environment = {**os.environ, **(variables or {})}
    try:
        result = subprocess.run(words, input=stdin, env=environment, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise BenchError(f"cannot start {words[0]}: {error.strerror}") from error
    if result.returncode != 0:
        last_lines = "\n".join(result.stderr.splitlines()[-15:])
        raise BenchError(f"{shlex.join(words)} ended with status {result.returncode}:\n{last_lines}")
    return result.stdout


def json_of(command: Sequence[object], stdin: str = "") -> Any:
    return json.loads(output_of(command, stdin))
