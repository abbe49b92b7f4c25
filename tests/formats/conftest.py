"""Fixtures that drive a ChatCodec, and render with transformers."""

import json
import subprocess

import pytest

from jinja.conftest import reference, templates  # noqa: F401


@pytest.fixture(scope="session")
def codec(build_dir):
    """codec(template, chat, **job) answers one job; probe.cpp describes them."""
    command = [build_dir / "tests" / "formats_probe"]

    def run(template, chat, **job):
        line = json.dumps({"template": template, "chat": chat, **job})
        result = subprocess.run(command, input=line.encode(), capture_output=True, timeout=1200, check=False)
        assert (result.returncode, result.stderr) == (0, b"")
        return json.loads(result.stdout)

    return run
