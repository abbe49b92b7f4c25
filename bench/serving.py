"""The server's workloads. Each compares it with itself or with `sluice bench`, in turns, and times it at the client."""

import contextlib
import functools
import itertools
import math
import statistics
import tempfile
import threading
import time
import timeit
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import gguf

from bench.equipment import Equipment
from bench.hardware import forget_cached_pages, read_through
from bench.process import WORK_FOLDER, BenchError, progress
from bench.report import Result, Row
from bench.server import Answer, Server, serving

SHORT_PROMPT_TOKENS = 32
# A step of sixteen streams reads most of the model, so their answers are kept short.
MOST_STREAM_TOKENS = 64
PAIRS_IN_A_TURN = 6
POLL_INTERVAL_S = 2


@functools.cache
def model_fields(model: Path) -> dict[str, Any]:
    wanted = ("token_type", "block_count")
    fields = gguf.GGUFReader(model).fields
    return {name: field.contents() for key, field in fields.items() if (name := key.rpartition(".")[2]) in wanted}


def answer_in_full(server: Server, model: Path, prompt: list[int], tokens: int, **fields: Any) -> Answer:
    """Bans the control tokens, so that no answer ends early."""
    types = model_fields(model)["token_type"]
    banned = {str(token): -100 for token, kind in enumerate(types) if kind == gguf.TokenType.CONTROL}
    answer = server.complete(prompt, tokens, logit_bias=banned, **{"temperature": 0, **fields})
    if (count := answer.profile["completion_tokens"]) != tokens:
        raise BenchError(f"an answer ended at token {count} of {tokens}, so its speed cannot be compared.")
    return answer


def turns_of(equipment: Equipment) -> Iterator[int]:
    for turn in range(equipment.options.repeats):
        progress(f"turn {turn + 1} of {equipment.options.repeats}")
        yield turn


def speed_row(part: str, tokens: int, speeds: Sequence[float], against: Sequence[float] = ()) -> Row:
    row = {"part": part, "tokens": tokens, "sluice_tokens_per_s": statistics.median(speeds), "sluice_turns": speeds}
    return row | ({"ratio": statistics.median(speeds) / statistics.median(against)} if against else {})


def paired_ratio(speeds: Sequence[float], against: Sequence[float]) -> tuple[float, float]:
    """The geometric mean, since noise alone would lift the mean of plain ratios above 1; and two standard errors."""
    gains = [math.log(speed / other) for speed, other in zip(speeds, against, strict=True)]
    return math.exp(statistics.mean(gains)), 2 * statistics.stdev(gains) / math.sqrt(len(gains))


def decode_rate(answers: Sequence[Answer]) -> float:
    """Tokens/s of all streams together, from when the last has begun until the first ends. They need `logprobs`."""
    start_s, end_s = max(answer.first_token_s for answer in answers), min(answer.end_s for answer in answers)
    if end_s <= start_s:
        raise BenchError("one stream ended before another began. Raise --generate, or lower --streams.")
    chunks = [chunk for answer in answers for at_s, chunk in answer.chunks if start_s < at_s <= end_s]
    # A chunk that only keeps the connection alive has none.
    tokens = sum(len(scores["tokens"]) for chunk in chunks if (scores := chunk["choices"][0]["logprobs"]))
    return tokens / (end_s - start_s)


def request_rate(answers: Sequence[Answer]) -> float:
    seconds = max(answer.end_s for answer in answers) - min(answer.sent_s for answer in answers)
    return float(sum(answer.profile["completion_tokens"] for answer in answers)) / seconds


def cold_streams(equipment: Equipment, prompts: Sequence[list[int]], tokens: int, memory_bytes: int) -> list[Answer]:
    model = equipment.wide
    forget_cached_pages(model)
    flags = ["--memory", memory_bytes, "--parallel", equipment.options.streams]
    with serving(equipment.sluice, model, equipment.options.threads, *flags) as server:
        # Sampled, since a greedy answer can fall into a loop that any cache of experts serves perfectly.
        def ask(seed: int, prompt: list[int]) -> Answer:
            return answer_in_full(server, model, prompt, tokens, temperature=1, seed=seed, logprobs=0)

        with ThreadPoolExecutor(len(prompts)) as pool:
            return list(pool.map(ask, itertools.count(), prompts))


def streams(equipment: Equipment) -> Result:
    model, options = equipment.wide, equipment.options
    count, tokens, memory_bytes = options.streams, min(options.generate, MOST_STREAM_TOKENS), model.stat().st_size // 3
    read_through(model)
    model_fields(model)
    text = equipment.sluice.tokens(model, options.text, 2 * count * SHORT_PROMPT_TOKENS)
    prompts = [text[start : start + SHORT_PROMPT_TOKENS] for start in range(0, len(text), 2 * SHORT_PROMPT_TOKENS)]
    alone, together = [], []
    for turn in turns_of(equipment):
        alone.append(cold_streams(equipment, [prompts[turn * count // options.repeats]], tokens, memory_bytes))
        together.append(cold_streams(equipment, prompts, tokens, memory_bytes))

    rows = []
    for part, rate in (("decode", decode_rate), ("whole requests", request_rate)):
        one, many = ([rate(answers) for answers in turns] for turns in (alone, together))
        rows.append(speed_row(f"{part}, 1 stream", tokens, one))
        rows.append(speed_row(f"{part}, {count} streams", count * tokens, many, against=one))
    conditions = (
        f"{model.name}, a stand-in with real routing, in {memory_bytes / 2**20:,.0f} MiB (a third of it), from a cold "
        f"start. Each stream goes on from its own {SHORT_PROMPT_TOKENS} tokens of a real text, at temperature 1, with "
        "the prefix cache off."
    )
    note = "Decode counts the time in which all streams are under way; whole requests count the prompts' time too."
    return Result(conditions, rows, [note])


def prefix(equipment: Equipment) -> Result:
    model, options = equipment.small, equipment.options
    text = equipment.sluice.ask("tokenize", model, options.text)
    prompt = list(itertools.islice(itertools.cycle(text), options.prefix))
    answers: dict[str, list[Answer]] = {"first time": [], "repeated": [], "after a restart": []}
    # Not in /tmp, which may be memory.
    WORK_FOLDER.mkdir(parents=True, exist_ok=True)
    for _ in turns_of(equipment):
        with tempfile.TemporaryDirectory(dir=WORK_FOLDER) as folder:
            for parts in (["first time", "repeated"], ["after a restart"]):
                for page in Path(folder).glob("*/*"):
                    forget_cached_pages(page)
                with serving(equipment.sluice, model, options.threads, cache=Path(folder)) as server:
                    for part in parts:
                        answers[part].append(server.complete(prompt, 1, temperature=0))

    waits = {part: [answer.first_token_s - answer.sent_s for answer in turns] for part, turns in answers.items()}
    rows = [
        {
            "part": part,
            "tokens": len(prompt),
            "cached_tokens": min(answer.profile["cached_tokens"] for answer in answers[part]),
            "first_token_s": statistics.median(turns),
            "first_token_turns": turns,
            "ratio": statistics.median(waits["first time"]) / statistics.median(turns),
        }
        for part, turns in waits.items()
    ]
    same = len({answer.text for turns in answers.values() for answer in turns}) == 1
    note = "The first token was the same each time." if same else "THE FIRST TOKEN WAS NOT ALWAYS THE SAME."
    return Result(f"{model.name}, all in memory; loading the model is not counted.", rows, [note])


def one_stream(equipment: Equipment) -> Result:
    model, options, sluice = equipment.small, equipment.options, equipment.sluice
    prompt = sluice.tokens(model, options.text, SHORT_PROMPT_TOKENS)
    flags = ["--prompt", 0, "--depth", len(prompt), "--generate", options.generate, "--text", options.text]
    direct, served = [], []
    WORK_FOLDER.mkdir(parents=True, exist_ok=True)
    for _ in turns_of(equipment):
        direct.append(sluice.ask("bench", model, *flags, *sluice.cpu_flags(options.threads))["decode_tokens_per_s"])
        with (
            tempfile.TemporaryDirectory(dir=WORK_FOLDER) as folder,
            serving(sluice, model, options.threads, cache=Path(folder)) as server,
        ):
            served.append(answer_in_full(server, model, prompt, options.generate + 1).decode_tokens_per_s)
    rows = [
        speed_row("`sluice bench`", options.generate, direct),
        speed_row("through the server", options.generate, served, against=direct),
    ]
    note = "The server has its profile and prefix cache on, and also picks, spells and sends each token."
    if len(direct) > 1:
        ratio, noise = paired_ratio(served, direct)
        note += f" Turn by turn, the ratio is {ratio:.3f} ± {noise:.3f} (two standard errors)."
    return Result(f"{model.name}, all in memory, decoding from a depth of {len(prompt)} tokens.", rows, [note])


@contextlib.contextmanager
def watched(server: Server) -> Iterator[None]:
    """Polls as an open dashboard does, starting at once."""
    done = threading.Event()

    def poll() -> None:
        while not done.is_set():
            for path in ("/profile", "/experts"):
                with server.reply_to(path) as reply:
                    reply.read()
            done.wait(POLL_INTERVAL_S)

    with ThreadPoolExecutor(1) as pool:
        polling = pool.submit(poll)
        try:
            yield
        finally:
            done.set()
        polling.result()


def phase_clock_note(layers: int, tokens_per_s: float) -> str:
    # A layer with all its experts at hand changes phase for two blocks, and before and after each of three calls to
    # the expert store. A dozen more cover the output head and the scheduler.
    reads = 8 * layers + 12
    read_s = min(timeit.repeat(time.monotonic, timer=time.process_time, number=100_000)) / 100_000
    return (
        f"The phase clock runs in both. Its {reads} reads a token, counted from the code, at {read_s * 1e9:.0f} ns "
        f"each with Python's own overhead, take under {reads * read_s * tokens_per_s:.2%} of a token's time."
    )


def profiling(equipment: Equipment) -> Result:
    model, options = equipment.small, equipment.options
    prompt = equipment.sluice.tokens(model, options.text, SHORT_PROMPT_TOKENS)
    speeds: dict[bool, list[float]] = {False: [], True: []}  # by whether it profiles
    for _ in turns_of(equipment):
        # Started anew, since a process keeps whatever luck it had with its memory's placement.
        with (
            serving(equipment.sluice, model, options.threads, "--no-profile") as plain,
            serving(equipment.sluice, model, options.threads) as profiled,
        ):
            for profiles in (False, True, True, False) * (PAIRS_IN_A_TURN // 2):
                with watched(profiled) if profiles else contextlib.nullcontext():
                    answer = answer_in_full(profiled if profiles else plain, model, prompt, options.generate + 1)
                speeds[profiles].append(options.generate / (answer.end_s - answer.sent_s))

    ratio, noise = paired_ratio(speeds[True], speeds[False])
    rows = [
        speed_row("`--no-profile`", options.generate, speeds[False]),
        speed_row("profiled and polled", options.generate, speeds[True]) | {"ratio": ratio, "noise": noise},
    ]
    notes = [
        f"The ratio is the geometric mean of {len(speeds[True])} alternating pairs: "
        f"profiling cost {1 - ratio:.2%} ± {noise:.2%} (two standard errors).",
        phase_clock_note(model_fields(model)["block_count"], answer.decode_tokens_per_s),
    ]
    conditions = f"{model.name}, all in memory; whole requests, while /profile and /experts are polled."
    return Result(conditions, rows, notes)


SERVER_WORKLOADS: dict[str, Callable[[Equipment], Result]] = {
    "serve-streams": streams,
    "serve-prefix": prefix,
    "serve-speed": one_stream,
    "serve-profiling": profiling,
}
