"""The headline figures as they are kept, and the README's table and chart of them."""

import dataclasses
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.process import ROOT, BenchError
from bench.report import Row

FIGURES, CHART, README = ROOT / "docs/speed.json", ROOT / "docs/speed.svg", ROOT / "README.md"
VERSION = 1
SLUICE, LLAMA, IK, LIMIT = "Sluice", "llama.cpp", "ik_llama.cpp", "Limit"
COLOURS = {SLUICE: "#0b7285", LLAMA: "#868e96", IK: "#e8a13a", LIMIT: "#dee2e6"}
WORKLOAD_ORDER = ["disk", "ram", "cores", "gpu", "hybrid"]
TABLE_IN_README = re.compile(r"(?<=<!-- bench/run headline writes this table -->\n)(\|.*\n)*")


@dataclass(frozen=True)
class Figure:
    """Speeds are tokens/s."""

    workload: str
    part: str
    device: str
    speed: float
    peers: dict[str, float]
    limit: float | None  # none where arithmetic sets the pace
    bar: float
    note: str = ""
    turns: int = 0  # of which `speed` is the median

    @property
    def title(self) -> str:
        return f"{self.workload} {self.part}"

    @property
    def ratio(self) -> float:
        return self.speed / max(self.peers.values())

    @property
    def verdict(self) -> str:
        return "met" if self.speed >= self.bar else "missed"

    def row(self) -> Row:
        row = {"measure": self.title, "bar": rounded(self.bar), "verdict": self.verdict, "ratio": self.ratio}
        return row | {"sluice_tokens_per_s": self.speed} | ({"limit_tokens_per_s": self.limit} if self.limit else {})


def rounded(speed: float | None) -> str:
    """To three digits, or to a whole number."""
    return "" if speed is None else f"{speed:,.{0 if speed >= 99.95 else 1 if speed >= 9.995 else 2}f}"


def read(path: Path = FIGURES) -> list[Figure]:
    if not path.exists():
        return []
    try:
        stored = json.loads(path.read_text("utf-8"))
        if stored["version"] != VERSION:
            raise ValueError(f"its version is {stored['version']}, not {VERSION}")
        return [Figure(**fields) for fields in stored["figures"]]
    except (ValueError, KeyError, TypeError) as error:
        raise BenchError(f"cannot read {path}: {error}. Restore it from git, or delete it.") from error


def write(figures: list[Figure], path: Path = FIGURES) -> None:
    stored = {"version": VERSION, "figures": [dataclasses.asdict(figure) for figure in figures]}
    path.write_text(json.dumps(stored, indent=1) + "\n", "utf-8")


def replaced(figures: list[Figure], new: Figure) -> list[Figure]:
    by_title = {figure.title: figure for figure in [*figures, new]}
    return sorted(by_title.values(), key=lambda figure: WORKLOAD_ORDER.index(figure.workload))


def table(figures: list[Figure]) -> str:
    lines = [["Workload", SLUICE, LLAMA, IK, "Over the faster", LIMIT, "Our bar"], ["---", *["---:"] * 6]]
    for figure in figures:
        speeds = map(rounded, [figure.speed, figure.peers.get(LLAMA), figure.peers.get(IK)])
        bar = rounded(figure.bar) + ("" if figure.verdict == "met" else ", missed")
        lines.append([f"`{figure.workload}` {figure.part}", *speeds, f"{figure.ratio:.2f}", rounded(figure.limit), bar])
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def draw_row(axes: Any, place: int, figure: Figure) -> None:
    """Speeds span five powers of ten, so each row has its own scale, which its longest bar fills."""
    speeds = {SLUICE: figure.speed, **figure.peers}
    scale, height = max(figure.limit or 0, *speeds.values()), 0.8 / len(speeds)
    if figure.limit:
        axes.barh(place, figure.limit / scale, 0.8, color=COLOURS[LIMIT])
        axes.text(1.11, place, f"limit {rounded(figure.limit)}", va="center", fontsize=8, color=COLOURS[LLAMA])
    for index, (name, speed) in enumerate(speeds.items()):
        middle = place - 0.4 + (index + 0.5) * height
        axes.barh(middle, speed / scale, height, color=COLOURS[name])
        axes.text(speed / scale + 0.008, middle, rounded(speed), va="center_baseline", fontsize=8)


def draw(figures: list[Figure], path: Path) -> None:
    # Slow to import, and needed by no other workload.
    import matplotlib
    from matplotlib.figure import Figure as Canvas
    from matplotlib.patches import Patch

    canvas = Canvas((9, 0.8 + 0.48 * len(figures)), layout="constrained")
    axes = canvas.subplots()
    for place, figure in enumerate(figures):
        draw_row(axes, place, figure)
    axes.set_yticks(range(len(figures)), [figure.title for figure in figures], fontsize=9)
    axes.set(xticks=[], xlim=(0, 1.25), ylim=(len(figures) - 0.5, -0.5), frame_on=False)
    axes.tick_params(length=0)
    keys = [Patch(color=colour, label=name) for name, colour in COLOURS.items()]
    canvas.legend(
        handles=keys, loc="outside upper center", ncols=4, frameon=False, title="Tokens/s; each row has its own scale"
    )
    # The same figures then give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "sluice"}):
        canvas.savefig(path, metadata={"Date": None, "Creator": None})


def publish(figures: list[Figure], readme: Path = README, chart: Path = CHART) -> None:
    text, found = TABLE_IN_README.subn(lambda _: table(figures), readme.read_text("utf-8"))
    if found != 1:
        raise BenchError(f"{readme} has lost the comment above its table of speeds. Restore it from git.")
    readme.write_text(text, "utf-8")
    draw(figures, chart)
