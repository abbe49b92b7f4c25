"""Runs format_probe, which shows the format layer to these tests."""

import json
import resource
import subprocess

import numpy as np
import pytest


class Probe:
    def __init__(self, program):
        self.program = program

    def run(self, *args, stdin=b"", memory_bytes=None):
        def limit_memory():
            resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))

        if memory_bytes and any(mark in self.program.read_bytes() for mark in (b"__asan_init", b"__tsan_init")):
            pytest.skip("a sanitizer's shadow memory does not fit under a memory limit")
        command = [self.program, *map(str, args)]
        return subprocess.run(command, input=stdin, capture_output=True, preexec_fn=memory_bytes and limit_memory)

    def output(self, *args, **options):
        result = self.run(*args, **options)
        assert result.returncode == 0, result.stderr.decode()
        return result.stdout

    def describe(self, model, names=(), **options):
        return json.loads(self.output("describe", model, *names, **options))

    def refusal(self, model, names=(), **options):
        result = self.run("describe", model, *names, **options)
        assert result.returncode == 1
        return result.stderr.decode()

    def matrices(self, model, names):
        """The bytes at each place that the checkpoint gives, as one row of bytes for each row of weights."""
        return {
            name: np.fromfile(at["file"], np.uint8, at["bytes"], offset=at["offset"]).reshape(at["shape"][0], -1)
            for name, at in self.describe(model, names)["matrices"].items()
        }

    def weights(self, model, names):
        """The type of each named matrix, and its floats as Checkpoint::read assembles them."""
        found = self.describe(model, names)["matrices"]
        assert list(found) == list(names)
        floats = np.frombuffer(self.output("weights", model, *names), np.float32)
        pieces = np.split(floats, np.cumsum([np.prod(at["shape"]) for at in found.values()]))
        return {name: (at["type"], pieces[i].reshape(at["shape"])) for i, (name, at) in enumerate(found.items())}


@pytest.fixture(scope="session")
def format_probe(build_dir):
    return Probe(build_dir / "tests" / "format_probe")
