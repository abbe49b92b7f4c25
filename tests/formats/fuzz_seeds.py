"""Writes the seeds of the `answer` fuzzer: python tests/formats/fuzz_seeds.py OUT_DIR"""

import sys
from pathlib import Path

from samples import FORMATS

REASONINGS = ["<|channel|>analysis<|message|>Hm.<|end|>", "<think>Hm.</think><response>", "[THINK]Hm.[/THINK]", ""]


def main(out_dir: Path) -> None:
    folder = out_dir / "answer"
    folder.mkdir(parents=True, exist_ok=True)
    # Every answer under every format, so that the order of the table does not matter here.
    for index in range(len(FORMATS)):
        for name, (_, written) in FORMATS.items():
            kind = index % len(REASONINGS)
            (folder / f"{name}-{index}").write_bytes(bytes([index, kind, 0]) + (REASONINGS[kind] + written).encode())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
