"""A mock hub, and a user of it who has an empty home folder."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from hub.mock_hub import MockHub, checksum

WAIT_LIMIT_S = 120


class User:
    """Runs programs with none of the tester's own settings, tokens or proxies, and always against a mock hub."""

    def __init__(self, build_dir, home, endpoint):
        self.build_dir = build_dir
        self.home = home
        self.cache = home / ".cache/huggingface/hub"
        kept = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
        self.env = {**kept, "HOME": str(home), "HF_ENDPOINT": endpoint}
        self.started = []

    def start(self, *args, program="sluice", env=None, **options):
        variables = {name: str(value) for name, value in {**self.env, **(env or {})}.items() if value is not None}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": self.home, **options}
        command = [self.build_dir / program, *map(str, args)]
        self.started.append(subprocess.Popen(command, env=variables, encoding="utf-8", **options))
        return self.started[-1]

    def run(self, *args, status=0, **options):
        process = self.start(*args, **options)
        stdout, stderr = process.communicate(timeout=WAIT_LIMIT_S)
        assert process.returncode == status, stderr
        return subprocess.CompletedProcess(args, status, stdout, stderr)

    def json(self, *args, **options):
        return json.loads(self.run(*args, "--json", **options).stdout)

    def pull(self, model, **options):
        return Path(self.json("pull", model, **options)["path"])

    def refusal(self, *args, **options):
        """The last line of a failure, which must have printed no result."""
        result = self.run(*args, status=1, **options)
        assert result.stdout == ""
        return result.stderr.splitlines()[-1]

    def resolve(self, *args, **options):
        """The path that a command would open for this MODEL argument."""
        return Path(self.run(*args, program="tests/resolve_probe", **options).stdout.splitlines()[0])

    def resolve_refusal(self, *args, **options):
        return self.refusal(*args, program="tests/resolve_probe", **options)

    def huggingface_hub(self, code, **env):
        """Runs Python code with the real library as `hf`, and returns what it prints."""
        pytest.importorskip("huggingface_hub")
        quiet = {"HF_HUB_DISABLE_XET": 1, "HF_HUB_DISABLE_TELEMETRY": 1, **env}
        return self.run("-c", f"import huggingface_hub as hf\n{code}", program=sys.executable, env=quiet).stdout.strip()

    def models(self):
        return {row["model"]: row["complete"] for row in self.json("list")}

    def folder(self, repository):
        return self.cache / f"models--{repository.replace('/', '--')}"

    def partial(self, repository, path, content):
        return self.folder(repository) / "blobs" / f"{checksum(path, content)}.incomplete"

    def wait_for_size(self, path, size):
        deadline = time.monotonic() + WAIT_LIMIT_S
        while not path.exists() or path.stat().st_size < size:
            assert time.monotonic() < deadline, f"{path} never reached {size} bytes"
            time.sleep(0.01)


@pytest.fixture
def hub():
    mock = MockHub()
    yield mock
    mock.close()


@pytest.fixture
def user(build_dir, hub, tmp_path):
    home = tmp_path / "Zoë's home"
    home.mkdir()
    made = User(build_dir, home, hub.url)
    yield made
    for process in made.started:
        if process.poll() is None:
            process.kill()
            process.communicate()


@pytest.fixture
def dead_endpoint():
    """An address that refuses connections: its port is held here, but nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
