"""The set-up scripts, run in a copy of scripts/ against stand-ins for apt-get, sudo, CMake and the program."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).resolve().parent.parent / "scripts"


class Machine:
    """Has every package but those in $ABSENT. Each stand-in adds its command line to a log."""

    def __init__(self, folder):
        self.checkout = folder / "my checkout"
        self.programs = folder / "bin"
        self.log = folder / "log"
        self.log.touch()
        shutil.copytree(SCRIPTS, self.checkout / "scripts")
        self.write(self.programs / "dpkg-query", '[[ " $ABSENT " != *" ${*: -1} "* ]] && echo installed')
        self.write(self.programs / "sudo", 'exec "$@"')
        for name in ("apt-get", "cmake"):
            body = f'echo "{name} $*" >>"$LOG"; cat >/dev/null; echo "words of {name}"; [[ $FAILING != {name} ]]'
            self.write(self.programs / name, body)
        self.write(self.checkout / "build/sluice", 'printf "[%s]" "$@"; cat')

    @staticmethod
    def write(path, body):
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/usr/bin/env bash\n{body}\n")
        path.chmod(0o755)

    def run(self, script, *args, stdin="", **env):
        variables = {"PATH": f"{self.programs}:{os.defpath}", "LOG": self.log, **env}
        command = [self.checkout / "scripts" / script, *args]
        return subprocess.run(command, input=stdin, env=variables, capture_output=True, text=True, check=False)

    def calls(self, program):
        return [line for line in self.log.read_text().splitlines() if line.startswith(program)]


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_build_installs_nothing_that_is_present_in_any_form(machine):
    result = machine.run("build", ABSENT="libcurl4-openssl-dev libgtest-dev")
    assert (result.returncode, result.stdout) == (0, "")
    assert machine.calls("apt-get") == []
    configure, build = machine.calls("cmake")
    assert configure.endswith("-DSLUICE_TESTS=OFF")
    assert build.endswith("-- sluice")


def test_build_installs_just_what_is_missing(machine):
    assert machine.run("build", ABSENT="libfmt-dev liburing-dev").returncode == 0
    assert machine.calls("apt-get")[-1].endswith("install --no-install-recommends liburing-dev libfmt-dev")


@pytest.mark.parametrize("failing", ["apt-get", "cmake"])
def test_failed_step_shows_its_output_and_stops_the_rest(machine, failing):
    result = machine.run("quickstart", "Hello", ABSENT="libfmt-dev", FAILING=failing)
    assert (result.returncode, result.stdout) == (1, "")
    assert f"words of {failing}" in result.stderr


@pytest.mark.parametrize(
    ("args", "passed"), [([], ""), (["-1 * $x?"], "[--][-1 * $x?]"), (["two", "words"], "[--][two words]")]
)
def test_quickstart_gives_the_program_the_prompt_and_all_of_standard_input(machine, args, passed):
    result = machine.run("quickstart", *args, stdin="typed", ABSENT="libfmt-dev")
    assert result.stdout == f"[{'run' if args else 'serve'}][ibm-granite/granite-3.1-1b-a400m-instruct]{passed}typed"
    assert "words of" not in result.stderr
