"""The prefix cache on disk, through `sluice serve` and a small real model."""

import contextlib
import http.client
import json
import os
import random
import shutil
import signal
import subprocess
import threading
import time

import pytest

from server.running import LIMIT_S, Server

PAGE_TOKENS = 64
# A header, and 16-bit keys and values of 2 layers with 2 heads of 32.
ENTRY_BYTES = 4096 + PAGE_TOKENS * 2 * 2 * 2 * 32 * 2


def prompt_of(seed, tokens=300):
    return random.Random(seed).choices(range(256), k=tokens)


def ask(server, prompt):
    """How many tokens were cached, and the answer with its log-probabilities."""
    body = {"prompt": prompt, "max_tokens": 6, "temperature": 0, "logprobs": 3}
    reply = server.post("/v1/completions", body)
    assert reply.status == 200, reply.text
    return reply.json()["usage"]["prompt_tokens_details"]["cached_tokens"], reply.json()["choices"]


def entries(folder):
    return sorted(folder.glob("*/*.page"))


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "my cäche"


@pytest.fixture
def start(start_real, tiny_dir, cache):
    return lambda *flags, model=tiny_dir: start_real(model, "--threads", 1, "--cache-dir", cache, *flags)


@pytest.fixture
def ask_anew(start):
    """Asks a server that lives for this one request."""

    def once(prompt, *flags, **options):
        with start(*flags, **options) as server:
            return ask(server, prompt)

    return once


@pytest.fixture(scope="module")
def truth(start_real, tiny_dir):
    """What a prompt's answer is when nothing is reused."""
    with start_real(tiny_dir, "--threads", 1, "--prefix-cache", "off") as server:
        yield lambda prompt: ask(server, prompt)[1]


def test_prompt_survives_a_restart_with_the_same_log_probabilities(ask_anew, truth):
    prompt = prompt_of(1)
    edited = prompt[:200] + prompt_of(2, 50)
    assert ask_anew(prompt) == (0, truth(prompt))
    assert ask_anew(prompt) == (len(prompt) - 1, truth(prompt))
    assert ask_anew(edited) == (200, truth(edited))


def test_conversations_that_take_turns_across_restarts_are_never_prefilled_twice(start, truth):
    histories = [prompt_of(0, 100) + [agent] + prompt_of(agent, 60) for agent in range(1, 4)]
    for life in range(3):
        with start() as server:
            for agent, history in enumerate(histories):
                histories[agent] = history + prompt_of(100 + life, 70)
                cached, answer = ask(server, histories[agent])
                assert answer == truth(histories[agent])
                assert cached >= (len(history) if life > 0 else 100 if agent > 0 else 0)


def test_damaged_entries_are_dropped_and_computed_again(start, ask_anew, truth, cache):
    prompt = prompt_of(3)
    ask_anew(prompt)
    for index, entry in enumerate(entries(cache)):
        data = entry.read_bytes()
        flipped = data[:5000] + bytes([data[5000] ^ 1]) + data[5001:]
        entry.write_bytes([flipped, data[:-1], b"", data[:8] + b"\2" + data[9:], bytes(len(data))][index])
    with start() as server:
        assert ask(server, prompt) == (0, truth(prompt))
    assert server.output().count("is damaged") == 1
    assert ask_anew(prompt) == (len(prompt) - 1, truth(prompt))


def test_another_model_at_the_same_path_gets_none_of_the_pages(ask_anew, tiny_dir, tmp_path):
    model, prompt = shutil.copytree(tiny_dir, tmp_path / "model"), prompt_of(4)
    ask_anew(prompt, model=model)
    assert ask_anew(prompt, model=model)[0] == len(prompt) - 1

    with open(model / "model.safetensors", "r+b") as weights:
        weights.seek(-4, os.SEEK_END)
        weights.write(bytes(4))
    assert ask_anew(prompt, model=model)[0] == 0

    config = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(json.dumps(config | {"rms_norm_eps": 0.03}))
    assert ask_anew(prompt, model=model)[0] == 0


def test_size_limit_takes_the_least_recently_used_conversation_from_its_end(ask_anew, cache):
    limit = ["--cache-size", 12 * ENTRY_BYTES]
    for seed in (1, 2, 1, 3):  # five pages each
        ask_anew(prompt_of(seed), *limit)
    assert [entry.stat().st_size for entry in entries(cache)] == [ENTRY_BYTES] * 12
    assert [ask_anew(prompt_of(seed))[0] for seed in (1, 2, 3)] == [299, 2 * PAGE_TOKENS, 299]


def test_full_store_takes_all_of_each_prompt_when_memory_is_short(start, ask_anew):
    """Pages then leave memory last first, sooner than the disk takes them."""
    limit = ["--cache-size", 40 * ENTRY_BYTES]
    prompts = [prompt_of(seed, 500) for seed in range(40)]
    with start(*limit, "--parallel", 1) as server:
        assert server.post("/v1/completions", {"prompt": prompts, "max_tokens": 1}).status == 200
    with start() as server:
        assert [ask(server, prompt)[0] for prompt in prompts[-5:]] == [499] * 5


def test_files_are_the_owners_alone_and_none_is_beside_the_model(start_real, tiny_dir):
    beside = sorted(tiny_dir.parent.rglob("*"))
    umask = os.umask(0)
    try:
        with start_real(tiny_dir, "--threads", 1) as server:
            ask(server, prompt_of(5))
    finally:
        os.umask(umask)
    home = server.folder / "cache"
    assert len(entries(home / "sluice" / "prefixes")) == 5
    assert {(path.is_dir(), path.stat().st_mode & 0o777) for path in home.rglob("*")} == {(True, 0o700), (False, 0o600)}
    assert sorted(tiny_dir.parent.rglob("*")) == beside


@pytest.mark.parametrize(("setting", "cached"), [("memory", 299), ("off", 0)])
def test_switched_off_it_writes_nothing(start, truth, cache, setting, cached):
    prompt = prompt_of(6)
    with start("--prefix-cache", setting) as server:
        assert [ask(server, prompt) for _ in range(2)] == [(0, truth(prompt)), (cached, truth(prompt))]
    assert not cache.exists()


def test_folder_that_cannot_be_one_is_refused_by_name(sluice, tiny_dir, cache):
    cache.write_text("mine")
    result = sluice("serve", tiny_dir, "--port", 0, "--cache-dir", cache, check=False)
    assert result.returncode == 1 and f"{cache} is not a folder" in result.stderr
    assert cache.read_text() == "mine"


def test_full_disk_keeps_some_room_and_the_answers_right(build_dir, tiny_dir, truth, cache, tmp_path):
    cache.mkdir()
    script = 'mount -t tmpfs -o size=400k small "$0" && exec "$@"'
    on_small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, cache]
    if not shutil.which("unshare") or subprocess.run([*on_small_disk, "true"], capture_output=True).returncode != 0:
        pytest.skip("this system lets no process mount a small disk of its own")
    command = [*on_small_disk, build_dir / "sluice", "serve", tiny_dir]
    with Server(command, tmp_path, "--threads", 1, "--cache-dir", cache) as server:
        disk = os.open(f"/proc/{server.process.pid}/root{cache}", os.O_RDONLY)  # outlives the server's mount
        for seed in range(6):
            assert ask(server, prompt_of(seed))[1] == truth(prompt_of(seed))
    free_bytes = os.statvfs(disk).f_bavail * os.statvfs(disk).f_frsize
    os.close(disk)
    assert 20 * 1024 <= free_bytes < 20 * 1024 + ENTRY_BYTES
    assert server.output().count("has room for") == 1 and "cannot write" not in server.output()


def keep_asking(server, seed, asked):
    with contextlib.suppress(OSError, http.client.HTTPException):
        while True:
            asked.append(prompt_of(f"{seed} {len(asked)}", 500))
            server.post("/v1/completions", {"prompt": asked[-1], "max_tokens": 1})


def freeze_in_mid_write(server, cache):
    """Stops the process at a moment when it has a page's temporary file."""
    deadline = time.monotonic() + LIMIT_S
    while time.monotonic() < deadline:
        server.process.send_signal(signal.SIGSTOP)
        os.waitpid(server.process.pid, os.WUNTRACED)
        if any(cache.glob("*/*.partial-*")):
            return
        server.process.send_signal(signal.SIGCONT)
        time.sleep(random.uniform(0, 0.002))
    pytest.fail("no write was ever under way")


def test_server_killed_fifty_times_in_mid_write_always_starts_and_answers_right(start, truth, cache):
    limit = ["--cache-size", 40 * ENTRY_BYTES]
    asked, abandoned, reused = [prompt_of(0)], [], 0
    for kill in range(51):
        with start(*limit) as server:
            assert not any(path.exists() for path in abandoned)
            for prompt in asked[-2:]:  # the ones whose pages were being written
                cached, answer = ask(server, prompt)
                assert answer == truth(prompt)
                reused += cached
            assert "damaged" not in server.output()
            if kill == 50:
                break
            client = threading.Thread(target=keep_asking, args=(server, kill, asked))
            client.start()
            try:
                freeze_in_mid_write(server, cache)
            finally:
                server.kill()
                client.join()
        abandoned = list(cache.glob("*/*.partial-*"))
        assert abandoned
    assert reused > 0
    assert len(entries(cache)) <= 40
