"""Many clients at once against one server, a third of them rude: is any answer wrong or lost, and does it end well?

    python3 tests/server/soak.py --seconds 300
    python3 tests/server/soak.py --program build/sluice --model MODEL --memory 2G -- --threads 8

Without --model the program is the scripted server, whose answers are known exactly. Flags after -- go to the server.
It needs only Python's standard library.
"""

import argparse
import contextlib
import http.client
import json
import random
import re
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
if __name__ == "__main__":
    sys.path[:1] = [str(ROOT / "tests"), str(ROOT)]

from server.running import LIMIT_S, Response, Server  # noqa: E402
from server.scripts import save_scripted_model, script  # noqa: E402

CHAT, COMPLETIONS, RESPONSES, MESSAGES = PATHS = (
    "/v1/chat/completions",
    "/v1/completions",
    "/v1/responses",
    "/v1/messages",
)
WORDS = ["river", "stone", "bridge", "winter", "lamp", "garden", "engine", "letter", "café", "水", "🌊", '"gate"']
SANITIZER_REPORT = re.compile(r".*(Sanitizer|runtime error:).*")


@dataclass
class Step:
    """One token of an answer."""

    token: bytes
    logprob: float
    rivals: dict[bytes, float]


@dataclass
class Answer:
    text: str = ""
    steps: list[Step] = field(default_factory=list)  # none where there are no log-probabilities
    has_ended: bool = False


@dataclass
class Case:
    system: str
    question: str
    max_tokens: int
    exact: str | None = None
    alone: dict[str, Answer] = field(default_factory=dict)  # a real model's answers, for CHAT and COMPLETIONS

    def body(self, path: str, stream: bool) -> dict[str, Any]:
        """The three chat protocols make one prompt of it."""
        user = {"role": "user", "content": self.question}
        messages = [{"role": "system", "content": self.system}, user]
        count = 5 if self.exact is None else 1
        own: dict[str, dict[str, Any]] = {
            CHAT: {"messages": messages, "logprobs": True, "top_logprobs": count},
            COMPLETIONS: {"prompt": f"{self.system}\n{self.question}\nOnce upon a", "logprobs": count},
            RESPONSES: {"input": messages, "top_logprobs": count},
            MESSAGES: {"system": self.system, "messages": [user]},
        }
        limit = {"max_output_tokens" if path == RESPONSES else "max_tokens": self.max_tokens}
        plain = {"temperature": 0, "repetition_penalty": 1, "chat_template_kwargs": {"enable_thinking": False}}
        return own[path] | limit | plain | {"stream": stream}


def words(rng: random.Random, least: int, most: int) -> str:
    return " ".join(rng.choices(WORDS, k=rng.randint(least, most)))


def system_prompt(rng: random.Random, most_words: int) -> str:
    """Three in four are one of a few that all clients share."""
    return words(rng if rng.random() < 0.25 else random.Random(rng.randrange(3)), most_words // 2, most_words)


def scripted_case(rng: random.Random) -> Case:
    exact = f"{rng.getrandbits(64):x} {words(rng, 1, 20)}"
    return Case(system_prompt(rng, 200), script(exact), 1000, exact)


def label_bytes(label: str) -> bytes:
    return bytes.fromhex(label[6:].replace("\\x", "")) if label.startswith("bytes:\\x") else label.encode()


def scored_steps(entries: Sequence[dict[str, Any]]) -> list[Step]:
    return [
        Step(
            bytes(each["bytes"]), each["logprob"], {bytes(top["bytes"]): top["logprob"] for top in each["top_logprobs"]}
        )
        for each in entries
    ]


def add_choices(path: str, value: dict[str, Any], answer: Answer) -> None:
    for choice in value["choices"]:
        scores = choice["logprobs"]
        answer.has_ended |= choice["finish_reason"] is not None
        if path == CHAT:
            answer.text += choice.get("delta", choice.get("message")).get("content") or ""
            answer.steps += scored_steps(scores["content"] if scores else [])
            continue
        answer.text += choice["text"]
        for at, label in enumerate(scores["tokens"] if scores else []):
            rivals = {label_bytes(rival): logprob for rival, logprob in scores["top_logprobs"][at].items()}
            answer.steps.append(Step(label_bytes(label), scores["token_logprobs"][at], rivals))


def add_response(value: dict[str, Any], answer: Answer) -> None:
    parts = [part for item in value.get("output", []) if item["type"] == "message" for part in item["content"]]
    if value.get("type") == "response.output_text.delta":
        parts = [value | {"text": value["delta"]}]
    for part in parts:
        answer.text += part["text"]
        answer.steps += scored_steps(part["logprobs"])
    answer.has_ended |= value.get("response", value).get("status") in ("completed", "incomplete")


def add_message(value: dict[str, Any], answer: Answer) -> None:
    answer.text += "".join(block.get("text", "") for block in [*value.get("content", []), value.get("delta", {})])
    answer.has_ended |= value["type"] in ("message", "message_stop")


def read_answer(path: str, stream: bool, reply: Response) -> Answer:
    assert reply.status == 200, f"status {reply.status}: {reply.text}"
    answer = Answer()
    for value in [data for _, data in reply.events() if data != "[DONE]"] if stream else [reply.json()]:
        assert not value.get("response", value).get("error"), f"it failed: {value}"
        if path == MESSAGES:
            add_message(value, answer)
        elif path == RESPONSES:
            add_response(value, answer)
        else:
            add_choices(path, value, answer)
    assert answer.has_ended, "the answer has no end"
    return answer


def parts_at_a_near_tie(text: str, alone: Answer, tolerance: float) -> bool:
    """Whether `text` follows the other answer up to a token that was almost as likely, and then takes that one."""
    before = b""
    for step in alone.steps:
        for rival, logprob in step.rivals.items():
            if rival != step.token and step.logprob - logprob <= tolerance:
                start = (before + rival).decode(errors="replace").rstrip("\ufffd").strip()
                has_stopped = text.strip() == before.decode(errors="replace").strip()
                if has_stopped or (rival and text.lstrip().startswith(start)):
                    return True
        before += step.token
    return False


def compare(answer: Answer, alone: Answer, tolerance: float) -> float:
    """Fails unless rounding explains how they differ. Returns the largest drift of a log-probability."""
    assert answer.text == alone.text or parts_at_a_near_tie(answer.text, alone, tolerance), (
        f"{answer.text!r} is not {alone.text!r}"
    )
    drift = 0.0
    for got, wanted in zip(answer.steps, alone.steps, strict=False):
        if got.token != wanted.token:
            break
        drift = max(drift, abs(got.logprob - wanted.logprob))
    assert drift <= tolerance, f"a log-probability of {answer.text!r} is off by {drift:.3f}"
    return drift


def real_cases(server: Server, count: int) -> list[Case]:
    rng = random.Random(0)
    cases = []
    for _ in range(count):
        case = Case(system_prompt(rng, 50), f"Write a long story about: {words(rng, 2, 6)}.", 12)
        for path in (CHAT, COMPLETIONS):
            case.alone[path] = read_answer(path, False, server.post(path, case.body(path, False)))
        # A stop token has no score, so a near tie with one could not be told from an error.
        if all(len(answer.steps) == case.max_tokens for answer in case.alone.values()):
            cases.append(case)
    assert cases, "this model ends every answer at once"
    return cases


class Crowd:
    """The clients, each with its own thread and seed, and what they saw."""

    def __init__(self, server: Server, draw: Callable[[random.Random], Case], tolerance: float) -> None:
        self.server = server
        self.draw = draw
        self.tolerance = tolerance
        self.lock = threading.Lock()
        self.counts: Counter[str] = Counter()
        self.faults: list[str] = []
        self.drift = 0.0

    def client(self, number: int, deadline: float) -> None:
        rng = random.Random(1000 + number)
        acts = [self.hang_up, self.hang_up, self.misbehave] if number % 3 == 2 else [self.ask] * 7 + [self.look]
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.server.port, timeout=LIMIT_S)) as line:
            while time.monotonic() < deadline and self.server.process.poll() is None:
                act, path = rng.choice(acts), rng.choice(PATHS)
                try:
                    outcome = act(rng, path, line)
                except Exception as error:  # whatever goes wrong is a finding
                    outcome = "faults"
                    self.faults.append(f"{act.__name__} {path}: {error!r:.500}")
                    line.close()
                with self.lock:
                    self.counts[outcome] += 1

    def send(self, line: http.client.HTTPConnection, path: str, body: bytes | None, **headers: str) -> None:
        key = {"x-api-key": self.server.api_key} if self.server.api_key else {}
        line.request("GET" if body is None else "POST", path, body, key | headers)

    def call(self, line: http.client.HTTPConnection, path: str, body: bytes | None, **headers: str) -> Response:
        self.send(line, path, body, **headers)
        reply = line.getresponse()
        return Response(reply.status, reply.headers, reply.read().decode())

    def ask(self, rng: random.Random, path: str, line: http.client.HTTPConnection) -> str:
        case, stream = self.draw(rng), rng.random() < 0.5
        size = rng.choices([0, 100_000, 1_000_000], [90, 9, 1])[0]
        reply = self.call(line, path, json.dumps(case.body(path, stream)).encode().ljust(size))
        answer = read_answer(path, stream, reply)
        if case.exact is not None:
            assert answer.text == case.exact, f"{answer.text!r} is not {case.exact!r}"
            return "right"
        alone = case.alone[COMPLETIONS if path == COMPLETIONS else CHAT]
        drift = compare(answer, alone, self.tolerance)
        with self.lock:
            self.drift = max(self.drift, drift)
        return "right" if answer.text == alone.text else "near_ties"

    def look(self, rng: random.Random, _: str, line: http.client.HTTPConnection) -> str:
        path = rng.choice(["/health", "/v1/models", "/profile", "/profile/trace", "/experts", "/metrics"])
        assert self.call(line, path, None).status == 200, path
        return "looks"

    def hang_up(self, rng: random.Random, path: str, line: http.client.HTTPConnection) -> str:
        """In the middle of its body, or some time after it; by a close or by a reset."""
        body = json.dumps(self.draw(rng).body(path, rng.random() < 0.5)).encode()
        sent = body[: rng.randrange(len(body))] if rng.random() < 0.2 else body
        self.send(line, path, sent, **{"Content-Length": str(len(body))})
        if sent == body and rng.random() < 0.3:
            line.sock.recv(rng.randint(1, 2000))
        time.sleep(10 ** rng.uniform(-4, 0))
        line.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", rng.getrandbits(1), 0))
        line.close()
        return "hang_ups"

    def misbehave(self, rng: random.Random, path: str, line: http.client.HTTPConnection) -> str:
        good = self.draw(rng).body(path, rng.random() < 0.5)
        text = json.dumps(good).encode()
        kinds: list[tuple[bytes, dict[str, str], int]] = [
            (text[: rng.randrange(len(text))], {}, 400),
            (rng.randbytes(500), {}, 400),
            (json.dumps(good | {"temperature": "warm"}).encode(), {}, 400),
            (b'{"a":' + b"[" * 1000, {}, 400),
            (b'{"a":[' + b"[]," * 20_000 + b"0]}", {}, 400),
            (text, {"Content-Length": str(1 << 40)}, 413),
            (text, {"Cookie": "a" * 20_000}, 431),
            (text, {"Origin": "null"}, 403),
        ]
        body, headers, status = rng.choice(kinds)
        reply = self.call(line, path, body, **headers)
        assert reply.status == status and reply.json()["error"]["message"], f"{reply.status}: {reply.text}"
        time.sleep(0.01)
        return "bad_requests"


def await_rest(server: Server) -> bool:
    deadline = time.monotonic() + LIMIT_S
    while time.monotonic() < deadline:
        profile = server.get("/profile").json()
        if not profile["running"] and not profile["waiting"]:
            return True
        time.sleep(0.1)
    return False


def stop(server: Server) -> int:
    """Sends SIGTERM, and returns the peak of resident memory, read until the end since saving the cache counts too."""
    peak_bytes = 0
    deadline = time.monotonic() + LIMIT_S
    while server.process.poll() is None and time.monotonic() < deadline:
        found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())
        if peak_bytes == 0:
            server.process.send_signal(signal.SIGTERM)
        peak_bytes = max(peak_bytes, int(found[1]) * 1024 if found else 0)
        with contextlib.suppress(subprocess.TimeoutExpired):
            server.process.wait(0.01)
    return peak_bytes


def soak(options: argparse.Namespace, folder: Path) -> dict[str, Any]:
    flags = [*(["--memory", options.memory] if options.memory else []), *options.flags]
    draw: Callable[[random.Random], Case] = scripted_case
    if options.model:
        command = [options.program or ROOT / "build" / "sluice", "serve", options.model]
        no_cache = [] if "--prefix-cache" in flags else ["--prefix-cache", "off"]
        with Server(command, folder, *flags, *no_cache) as quiet:
            cases = real_cases(quiet, options.cases)
        draw = lambda rng: rng.choice(cases)  # noqa: E731
    else:
        command = [
            options.program or ROOT / "build" / "tests" / "scripted_server",
            "serve",
            save_scripted_model(folder / "m"),
        ]

    server = Server(command, folder, *flags)
    try:
        budget_bytes = server.get("/experts").json()["budget_bytes"]
        crowd = Crowd(server, draw, options.tolerance)
        deadline = time.monotonic() + options.seconds
        with ThreadPoolExecutor(options.clients) as pool:
            list(pool.map(crowd.client, range(options.clients), [deadline] * options.clients))
        if server.process.poll() is None and not await_rest(server):
            crowd.faults.append("requests still run though all clients have gone")
        peak_bytes = stop(server)
    finally:
        server.kill()

    faults = [found[0] for found in SANITIZER_REPORT.finditer(server.output())]
    if server.process.returncode != 0:
        faults.append(f"the server ended with {server.process.returncode}")
    if faults:
        print(server.output(), file=sys.stderr)
    # A sanitizer's own memory is no part of the budget.
    is_sanitized = re.search(rb"__[at]san_init", Path(command[0]).read_bytes()) is not None
    if 0 < budget_bytes < peak_bytes and not is_sanitized:
        faults.append("the peak of resident memory is over the budget")
    if crowd.counts["right"] == 0:
        faults.append("no answer was checked")
    figures = {"largest_drift": round(crowd.drift, 4), "peak_bytes": peak_bytes, "budget_bytes": budget_bytes or None}
    return {**crowd.counts, **figures, "sanitized": is_sanitized, "findings": [*faults, *crowd.faults[:20]]}


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=300, help="default: %(default)s")
    parser.add_argument("--clients", type=int, default=64, help="default: %(default)s")
    parser.add_argument("--program", type=Path, help="default: the one in build/")
    parser.add_argument("--model", help="a real one, for `sluice serve`")
    parser.add_argument("--memory", help="its budget, which the peak is checked against")
    parser.add_argument("--cases", type=int, default=32, help="different requests to it (default: %(default)s)")
    parser.add_argument(
        "--tolerance", type=float, default=0.5, help="in log-probability, for rounding (default: %(default)s)"
    )
    parser.add_argument("flags", nargs="*", help="the server's, after --")
    with tempfile.TemporaryDirectory() as folder:
        report = soak(parser.parse_args(arguments), Path(folder))
    print(json.dumps(report, indent=2, ensure_ascii=False))
    return 1 if report["findings"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
