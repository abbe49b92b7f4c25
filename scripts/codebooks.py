"""Prints the codebooks of the gguf package as C++:  python scripts/codebooks.py > src/format/codebooks.h"""

import sys
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from gguf import quants

OPENING = """\
// The tables that the codes of the IQ and FP4 formats index. scripts/codebooks.py writes this file: do not edit it.
#pragma once

#include <cstdint>

namespace sluice {

// A plain array, so that CUDA can initialise a `__device__` copy from it.
template <class Entry, int size>
struct Codebook {
  Entry entries[size];
};

// An entry of a grid is four or eight neighbouring weights, a byte each, the first in the lowest byte.
// clang-format off
"""
CLOSING = """
// clang-format on

}  // namespace sluice
"""


def table(comment: str, name: str, entry_type: str, entries: Sequence[str]) -> str:
    lines = textwrap.fill(", ".join(entries), 120, initial_indent="    ", subsequent_indent="    ")
    return f"\n// {comment}\ninline constexpr Codebook<{entry_type}, {len(entries)}> {name}{{{{\n{lines}}}}};\n"


def levels(comment: str, name: str, values: Sequence[int]) -> str:
    return table(comment, name, "int8_t", [str(value) for value in values])


def grid(comment: str, name: str, kind: Any) -> str:
    kind.init_grid()
    weights = kind.grid_shape[1]
    words = kind.grid.astype(np.int8).ravel().view(f"<u{weights}")
    return table(comment, name, f"uint{8 * weights}_t", [f"0x{word:0{2 * weights}X}" for word in words])


def header() -> str:
    tables = [
        levels("IQ4_NL and IQ4_XS.", "iq4_levels", quants.IQ4_NL.kvalues),
        levels(
            "Twice the value of each e2m1 number, which makes it whole.", "doubled_fp4_levels", quants.MXFP4.kvalues
        ),
        grid("Even magnitudes from 4 to 62.", "iq3_xxs_grid", quants.IQ3_XXS),
        grid("Odd magnitudes from 1 to 15.", "iq3_s_grid", quants.IQ3_S),
        grid("Magnitudes of 8, 25 or 43.", "iq2_xxs_grid", quants.IQ2_XXS),
        grid("Magnitudes of 8, 25 or 43.", "iq2_xs_grid", quants.IQ2_XS),
        grid("Magnitudes of 8, 25 or 43.", "iq2_s_grid", quants.IQ2_S),
        grid("IQ1_S and IQ1_M: signed bytes of -1, 0 or 1.", "iq1_grid", quants.IQ1_S),
    ]
    return OPENING + "".join(tables) + CLOSING


if __name__ == "__main__":
    sys.stdout.write(header())
