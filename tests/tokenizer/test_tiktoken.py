"""Kimi's tiktoken.model, and the GGUF made from it, against the tiktoken package."""

import base64
import json

import pytest
import tiktoken

from bench.byte_alphabet import byte_alphabet
from tokenizer import vocabularies
from tokenizer.vocabularies import AWKWARD, DECOMPOSED, WHOLE_WORD, varied_texts

CONTROL = ["[BOS]", "[EOS]", "<|im_end|>", "<|im_user|>"]
MARKER = "<|tool_call_begin|>"  # which Kimi does not mark as special
# The iteration mark and the zero are of the Han script. The full stop and the long vowel are only shared with it.
HAN = ["々", "〇", "。", "ー", "中a文", "〆"]
TEXTS = varied_texts(7, 500, [*CONTROL, MARKER, f"\n{WHOLE_WORD}\n", *HAN, *DECOMPOSED, *AWKWARD])


@pytest.fixture(scope="module")
def ranks():
    byte_of = {letter: byte for byte, letter in enumerate(byte_alphabet())}
    vocab, _ = vocabularies.trained_merges(4000)
    pieces = [bytes(map(byte_of.get, spelling)) for spelling in sorted(vocab, key=vocab.get)]
    # Only a wrong cut leaves one of these whole.
    pieces += [text.encode() for text in ("文。", "中ー", "文々", "文〇", "文〆")]
    return {piece: rank for rank, piece in enumerate(dict.fromkeys(pieces))}


@pytest.fixture(scope="module")
def special(ranks):
    """Their ids leave gaps, as Kimi's do."""
    return {spelling: len(ranks) + 2 * i for i, spelling in enumerate([*CONTROL, MARKER])}


@pytest.fixture
def folder(tmp_path, ranks, special):
    lines = [f"{base64.b64encode(piece).decode()} {rank}\n" for piece, rank in ranks.items()]
    (tmp_path / "tiktoken.model").write_text("".join(lines))
    added = {
        token: {"content": text, "special": text != MARKER, "normalized": False} for text, token in special.items()
    }
    config = {
        "added_tokens_decoder": added,
        "bos_token": "[BOS]",
        "eos_token": "[EOS]",
        "tokenizer_class": "TikTokenTokenizer",
        "auto_map": {"AutoTokenizer": ["tokenization_kimi.TikTokenTokenizer", None]},
    }
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    return tmp_path


def test_folder_matches_tiktoken(probe, folder, ranks, special):
    reference = tiktoken.Encoding("kimi", pat_str=vocabularies.KIMI, mergeable_ranks=ranks, special_tokens=special)
    texts = [*TEXTS, "文。文々 文〇 中ー 文〆"]
    report = probe(folder, texts)
    assert report["read"] == [reference.encode(text, allowed_special="all") for text in texts]
    assert report["as_text"] == [
        reference.encode(each, allowed_special={MARKER}, disallowed_special=()) for each in texts
    ]
    assert report["decoded"] == texts
    assert (report["start"], report["stops"]) == ([], [special["[EOS]"], special["<|im_end|>"]])
    assert probe(folder, [], "--split") == "kimi-k2"


def test_gguf_with_no_merges_matches_tiktoken(probe, tmp_path, ranks):
    reference = tiktoken.Encoding("kimi", pat_str=vocabularies.KIMI, mergeable_ranks=ranks, special_tokens={})
    alphabet = byte_alphabet()
    tokens = ["".join(alphabet[byte] for byte in piece) for piece in ranks]
    model = vocabularies.write_gguf(tmp_path / "vocab.gguf", {"model": "gpt2", "pre": "kimi-k2", "tokens": tokens})
    assert probe(model, TEXTS)["read"] == [reference.encode(text) for text in TEXTS]


def test_file_may_be_named_and_may_have_been_saved_on_windows(probe, folder):
    expected = probe(folder, TEXTS[:20])
    path = folder / "tiktoken.model"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert probe(path, TEXTS[:20]) == expected


@pytest.mark.parametrize(
    ("name", "contents", "named"),
    [
        ("tiktoken.model", "IQ== 0\nIg==\n", "line 2 of"),
        ("tiktoken.model", "I?== 0\n", "line 1 of"),
        ("tiktoken.model", "IQ== 99999999999\n", "line 1 of"),
        ("tiktoken.model", "IQ== 0\nIg== 0\n", "rank 0 to two"),
        ("tiktoken.model", "IQ== 0\n", "not whole"),
        ("tokenizer_config.json", '{"auto_map": {"AutoTokenizer": ["other.Tokenizer"]}}', "no split pattern"),
    ],
)
def test_unusable_folder_is_refused_by_name(sluice, folder, name, contents, named):
    (folder / name).write_text(contents)
    result = sluice("tokenize", folder, "-", stdin="a", check=False)
    assert result.returncode == 1 and named in result.stderr
