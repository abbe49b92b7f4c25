"""`sluice quantize` against llama.cpp's quantiser: Granite at Q4_K_M from each, and how far each is from BF16."""

import json
import math
import statistics
import tempfile
from pathlib import Path

from bench.equipment import Equipment
from bench.models import GRANITE
from bench.process import ROOT, WORK_FOLDER, progress
from bench.report import Result, Row

SHORT_TOKENS = 1000
# The longer text is Sluice's own manual, which no model was trained on.
LONG_TOKENS = 8192
WINDOW_TOKENS = 1024


def texts(equipment: Equipment) -> dict[str, list[list[int]]]:
    """By name, the windows of tokens that are each scored from an empty context."""
    sluice, model, short = equipment.sluice, equipment.small, equipment.options.text
    manual = "\n".join(page.read_text("utf-8") for page in sorted((ROOT / "docs").glob("*.md")))
    tokens = sluice.ask("tokenize", model, "-", stdin=manual)
    # Spread over all of its pages.
    starts = range(0, len(tokens) - WINDOW_TOKENS, len(tokens) // (LONG_TOKENS // WINDOW_TOKENS))
    return {
        short.name: [sluice.tokens(model, short, SHORT_TOKENS)],
        "docs/*.md": [tokens[start : start + WINDOW_TOKENS] for start in starts],
    }


def logprobs(equipment: Equipment, model: Path | str, windows: list[list[int]]) -> list[float]:
    flags = equipment.sluice.cpu_flags(equipment.options.threads)
    answers = [equipment.sluice.ask("score", model, "-", "--ids", *flags, stdin=json.dumps(ids)) for ids in windows]
    return [logprob for answer in answers for logprob in answer["logprobs"]]


def perplexity(scores: list[float]) -> float:
    return math.exp(-statistics.fmean(scores))


def drift(scores: list[float], exact: list[float]) -> float:
    """Errors of both signs cancel in a perplexity, which makes it noisy. Here they do not."""
    return statistics.fmean(abs(score - truth) for score, truth in zip(scores, exact, strict=True))


def compare(equipment: Equipment, ours: Path, name: str, windows: list[list[int]]) -> Row:
    progress(f"scoring {name}")
    exact, mine, theirs = (logprobs(equipment, model, windows) for model in (GRANITE, ours, equipment.small))
    return {
        "part": name,
        "tokens": sum(map(len, windows)),
        "exact_perplexity": perplexity(exact),
        "sluice_perplexity": perplexity(mine),
        "peer_perplexity": perplexity(theirs),
        "ratio": perplexity(mine) / perplexity(theirs),
        "sluice_drift": drift(mine, exact),
        "peer_drift": drift(theirs, exact),
    }


def quantize(equipment: Equipment) -> Result:
    theirs, threads = equipment.small, equipment.options.threads
    WORK_FOLDER.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK_FOLDER) as folder:
        ours = Path(folder) / "ours.gguf"
        made = equipment.sluice.ask("quantize", GRANITE, ours, "--type", "Q4_K_M", "--threads", threads)
        rows = [compare(equipment, ours, name, windows) for name, windows in texts(equipment).items()]
    notes = [
        "Drift is the mean distance of a token's log-probability from BF16's. Sluice scores all three models.",
        f"Sluice's file has {made['bytes'] / 1e6:,.1f} MB, and llama.cpp's {theirs.stat().st_size / 1e6:,.1f} MB.",
        f"Sluice wrote it in {made['wall_s']:.1f} s and {made['peak_memory_bytes'] / 2**20:,.0f} MiB of memory.",
    ]
    return Result(f"{GRANITE} at Q4_K_M, with {theirs.name} as llama.cpp's; lower is better.", rows, notes)
