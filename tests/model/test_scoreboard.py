"""The README's table and chart show the kept figures, losses included."""

from dataclasses import replace
from xml.etree import ElementTree

import pytest

from bench import scoreboard
from bench.process import BenchError
from bench.scoreboard import IK, LLAMA, Figure

WIN = Figure("gpu", "decode", "a card", 1234.4, {LLAMA: 302}, 1560, 750)
LOSS = Figure("ram", "decode", "two cores", 45.0, {LLAMA: 40, IK: 50}, None, 60)
MARK = "<!-- bench/run headline writes this table -->\n"


def test_new_figure_replaces_its_own_row_and_keeps_the_others(tmp_path):
    faster = replace(WIN, speed=1300)
    scoreboard.write(scoreboard.replaced(scoreboard.replaced([WIN], LOSS), faster), tmp_path / "speed.json")
    assert scoreboard.read(tmp_path / "speed.json") == [LOSS, faster]


def test_table_and_chart_show_a_loss(tmp_path):
    readme, chart = tmp_path / "README.md", tmp_path / "speed.svg"
    readme.write_text(f"Before\n{MARK}| old |\n\n| another |\n")
    scoreboard.publish([LOSS, WIN], readme, chart)
    assert readme.read_text().splitlines()[4:] == [
        "| `ram` decode | 45.0 | 40.0 | 50.0 | 0.90 |  | 60.0, missed |",
        "| `gpu` decode | 1,234 | 302 |  | 4.09 | 1,560 | 750 |",
        "",
        "| another |",
    ]
    assert {"45.0", "50.0", "1,234", "limit 1,560"} <= set(ElementTree.parse(chart).getroot().itertext())


def test_figures_of_another_version_are_refused(tmp_path):
    (tmp_path / "speed.json").write_text('{"version": 2, "figures": []}')
    with pytest.raises(BenchError, match="version is 2"):
        scoreboard.read(tmp_path / "speed.json")


def test_readme_has_the_kept_figures():
    assert MARK + scoreboard.table(scoreboard.read()) in scoreboard.README.read_text()
