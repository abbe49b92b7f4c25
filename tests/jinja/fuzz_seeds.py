"""Writes the seeds of the `jinja` fuzzer: python tests/jinja/fuzz_seeds.py OUT_DIR"""

import sys
from pathlib import Path

from snippets import TEMPLATES, VARIABLES

CORPUS = Path(__file__).resolve().parents[3] / "shared" / "corpus" / "templates"


def with_its_variables(source: str) -> str:
    words = set("".join(letter if letter.isalpha() else " " for letter in source).split())
    return "".join(f"{{%set {name}={value!r}%}}" for name, value in VARIABLES.items() if name in words) + source


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1]) / "jinja"
    folder.mkdir(parents=True, exist_ok=True)
    for index, source in enumerate(TEMPLATES):
        (folder / f"snippet-{index}").write_bytes(with_its_variables(source).encode())
    for path in CORPUS.glob("*.jinja"):
        (folder / path.stem).write_bytes(path.read_bytes())


if __name__ == "__main__":
    main()
