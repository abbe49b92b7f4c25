"""Seeded text, and small vocabularies trained on it in the form that each family publishes."""

import functools
import io
import json
import random
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import sentencepiece
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

WORDS = "the quick brown fox Sluice reads experts from disk HTTPServer camelCase snake_case I we THE A".split()  # noqa: SIM905
ENDINGS = ["'s", "'t", "'re", "'ve", "'m", "'ll", "'d", "'S", "'LL", "'Re", "’s", "'x"]
NUMBERS = ["0", "7", "42", "123", "2024", "3.14159", "1,000,000", "1234567890", "٣٤٥", "½", "²", "Ⅷ", "１２"]
SYMBOLS = [*".,;:!?()[]{}<>/\\|@#$%^&*-+=~`\"'_", "...", "->", "://", "!\n", ";\r\n", "/\n/", "€", "«", "。", "，", "—"]
SPACES = [" "] * 14 + ["  ", "   ", " " * 9, "\n", "\n\n", "\r\n", " \n", "\n  ", "\t", "\t\t", "\u00a0", "\u3000"]
SCRIPTS = [
    "café",
    "Über",
    "naïve",
    "Привет",
    "мир",
    "Ελλάδα",
    "日本語",
    "中文",
    "です",
    "カナ",
    "한국어",
    "مرحبا",
    "שלום",
]
SCRIPTS += ["हिन्दी", "ภาษาไทย", "🙂", "👩‍🔬", "🇫🇷", "𝒳", "𠜎"]
COMMON = WORDS * 3 + ENDINGS + NUMBERS + SYMBOLS + SPACES * 3 + SCRIPTS
# Text that NFC changes, and characters on which regular expression engines are apt to differ.
DECOMPOSED = ["e\u0301", "a\u0307\u0323", "\u1112\u1161\u11ab", "\u212b", "\u0958", ">\u0338", "\uac00\u11a7"]
AWKWARD = [
    "\u180e",
    "\u0085",
    "\u2028",
    "\u200b",
    "\ufeff",
    "\x0b",
    "\x1c",
    "\x04",
    "\x00",
    "\x7f",
    "'ſ",
    "ǅ",
    "ʰ",
    "▁",
]


def varied_texts(seed: int, count: int, extra: Sequence[str] = (), longest: int = 30) -> list[str]:
    chance = random.Random(seed)
    parts = COMMON + list(extra) * 3
    return ["".join(chance.choices(parts, k=chance.randint(0, longest))) for _ in range(count)]


def split(*patterns: str) -> list[pre.PreTokenizer]:
    return [pre.Split(Regex(pattern), "isolated") for pattern in patterns]


def byte_step(use_regex: bool = False) -> pre.PreTokenizer:
    return pre.ByteLevel(add_prefix_space=False, use_regex=use_regex)


CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD = r"[^\r\n\p{L}\p{N}]?"
UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
BLANKS = r"\s*[\r\n]+|\s+(?!\S)|\s+"
LLAMA3 = rf"{CONTRACTION}|{LEAD}\p{{L}}+|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{BLANKS}"
QWEN2 = LLAMA3.replace("{1,3}", "")
QWEN35 = QWEN2.replace(r"?\p{L}+", r"?[\p{L}\p{M}]+").replace(r"[^\s\p{L}", r"[^\s\p{L}\p{M}")
TEKKEN = rf"{LEAD}{UPPER}*{LOWER}+|{LEAD}{UPPER}+{LOWER}*|\p{{N}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{BLANKS}"
GPT4O = (
    rf"{LEAD}{UPPER}*{LOWER}+{CONTRACTION}?|{LEAD}{UPPER}+{LOWER}*{CONTRACTION}?"
    rf"|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{BLANKS}"
)
DEEPSEEK_V3 = (
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+"""
    rf"|[^\r\n\p{{L}}\p{{P}}\p{{S}}]?[\p{{L}}\p{{M}}]+| ?[\p{{P}}\p{{S}}]+[\r\n]*|{BLANKS}"
)
NOT_HAN_UPPER, NOT_HAN_LOWER = (cased[:-1] + r"&&[^\p{Han}]]" for cased in (UPPER, LOWER))
KIMI = (
    rf"[\p{{Han}}]+|{LEAD}{NOT_HAN_UPPER}*{NOT_HAN_LOWER}+{CONTRACTION}?"
    rf"|{LEAD}{NOT_HAN_UPPER}+{NOT_HAN_LOWER}*{CONTRACTION}?|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{BLANKS}"
)
ASIAN = "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+"
# The published pattern lists every cased letter. These are the ranges of it that COMMON reaches.
DEEPSEEK_LETTERS = "\\s?[A-Za-zÀ-ÖØ-öø-ƺΆΈ-ΊΎ-ΡΣ-ϵϷ-ҁ]+"
DEEPSEEK_PUNCTUATION = "\\s?[!-/:-~！-／：-～‘-‟\u3000-。]+"


@dataclass
class Family:
    steps: list[pre.PreTokenizer]
    nfc: bool = False
    ignore_merges: bool = False


# By the name that a GGUF gives each.
FAMILIES = {
    "gpt-2": Family([byte_step(True)]),
    "olmo": Family([byte_step(True)], nfc=True),
    "refact": Family([pre.Digits(individual_digits=True), byte_step(True)]),
    "smollm": Family([pre.Digits(individual_digits=True), byte_step(True)]),
    "llama-bpe": Family([*split(LLAMA3), byte_step()], ignore_merges=True),
    "glm4": Family([*split(LLAMA3), byte_step()], ignore_merges=True),
    "dbrx": Family([pre.Split(Regex(LLAMA3), "removed", invert=True), byte_step()]),
    "qwen2": Family([*split(QWEN2), byte_step()], nfc=True),
    "qwen35": Family([*split(QWEN35), byte_step()], nfc=True),
    "tekken": Family([*split(TEKKEN), byte_step()], ignore_merges=True),
    "gpt-4o": Family([*split(GPT4O), byte_step()]),
    "kimi-k2": Family([*split(KIMI), byte_step()], ignore_merges=True),
    "falcon": Family([pre.Punctuation("contiguous"), byte_step(True), *split("[0-9][0-9][0-9]")]),
    "deepseek-coder": Family([*split("[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", ASIAN), pre.Digits(True), byte_step()]),
    "deepseek-llm": Family(
        [*split("[\r\n]", DEEPSEEK_LETTERS, DEEPSEEK_PUNCTUATION, r"\s+$", ASIAN), pre.Digits(), byte_step()]
    ),
    "deepseek-v3": Family([*split(r"\p{N}{1,3}", "[\u4e00-\u9fa5\u3040-\u30ff]+", DEEPSEEK_V3), byte_step()]),
}
CONTROL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
# A token that no merge makes: only ignore_merges reaches it.
WHOLE_WORD = "zebra"


@functools.cache
def trained_merges(size: int) -> tuple[dict[str, int], list[tuple[str, str]]]:
    """Trained on text that is not split, so that merges cross every kind of boundary and a wrong cut shows."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = byte_step()
    trainer = trainers.BpeTrainer(vocab_size=size, initial_alphabet=pre.ByteLevel.alphabet(), show_progress=False)
    tokenizer.train_from_iterator(varied_texts(1, 20000, DECOMPOSED + AWKWARD, longest=5), trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return {**model["vocab"], WHOLE_WORD: len(model["vocab"])}, [tuple(merge) for merge in model["merges"]]


def byte_level(name: str, size: int = 4000) -> Tokenizer:
    family = FAMILIES[name]
    tokenizer = Tokenizer(models.BPE(*trained_merges(size), ignore_merges=family.ignore_merges))
    if family.nfc:
        tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre.Sequence(family.steps)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(CONTROL)
    tokenizer.add_tokens([AddedToken("<tool_call>", normalized=False)])
    if name == "olmo":
        tokenizer.add_tokens([" " * count for count in range(8, 1, -1)])
    return tokenizer


def sentencepiece_model(size: int = 1200, **changes: object) -> bytes:
    """A tokenizer.model with the settings of Llama 2 and Mixtral."""
    settings = {
        "model_type": "bpe",
        "byte_fallback": True,
        "normalization_rule_name": "identity",
        "remove_extra_whitespaces": False,
        "allow_whitespace_only_pieces": True,
        "split_digits": True,
        "character_coverage": 0.98,
        "hard_vocab_limit": False,
        "num_threads": 1,
        "minloglevel": 2,
    }
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(varied_texts(2, 2000)), model_writer=model, vocab_size=size, **settings | changes
    )
    return model.getvalue()


SENTENCEPIECE_FORMS = ["legacy", "first", "always", "never", "split", "gemma"]


def from_sentencepiece(model: bytes, form: str) -> Tokenizer:
    """The tokenizer.json of such a model: with the older normaliser, with Gemma's, or with a setting of Metaspace."""
    pieces = ModelProto.FromString(model).pieces
    vocab = {piece.piece: token for token, piece in enumerate(pieces)}
    cuts = [(word[:at], word[at:]) for word in vocab for at in range(1, len(word))]
    merges = [(left, right) for left, right in cuts if left in vocab and right in vocab]
    tokenizer = Tokenizer(models.BPE(vocab, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    if form == "legacy":
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    elif form == "gemma":
        tokenizer.normalizer = normalizers.Replace(" ", "▁")
        tokenizer.pre_tokenizer = pre.Split(" ", "merged_with_previous")
    else:
        tokenizer.pre_tokenizer = pre.Metaspace(prepend_scheme=form.replace("split", "always"), split=form == "split")
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>"])
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    return tokenizer


def word_pieces(size: int = 900) -> Tokenizer:
    """Laid out as BERT's is, but cased, so that any normaliser's output has tokens."""
    tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre.BertPreTokenizer()
    specials = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    trainer = trainers.WordPieceTrainer(vocab_size=size, special_tokens=specials, show_progress=False)
    tokenizer.train_from_iterator(varied_texts(1, 1000, DECOMPOSED), trainer)
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return tokenizer


@functools.cache
def unigram_model(size: int, byte_fallback: bool) -> ModelProto:
    """With a character map of a few rules, of which one key starts another."""
    with tempfile.NamedTemporaryFile("w") as rules:
        rules.write("9\t20\nA\t20\nBD\t31 2F 32\n65 301\tE9\n41\t61\n41 301\tE1\n200D\t\n")
        rules.flush()
        settings = {"model_type": "unigram", "normalization_rule_name": "", "normalization_rule_tsv": rules.name}
        return ModelProto.FromString(sentencepiece_model(size, byte_fallback=byte_fallback, **settings))


def unigram(size: int = 700, byte_fallback: bool = False) -> Tokenizer:
    """Laid out as XLM-RoBERTa's is."""
    model = unigram_model(size, byte_fallback)
    tokenizer = Tokenizer(models.Unigram([(piece.piece, piece.score) for piece in model.pieces], 0, byte_fallback))
    steps = [normalizers.Precompiled(model.normalizer_spec.precompiled_charsmap), normalizers.Replace(Regex(" +"), " ")]
    tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.pre_tokenizer = pre.Sequence([pre.WhitespaceSplit(), pre.Metaspace()])
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>"])
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>", pair="<s> $A </s> </s> $B </s>", special_tokens=[("<s>", 1), ("</s>", 2)]
    )
    return tokenizer


def changed(document: Any, where: str, value: object) -> Any:
    """Sets the part of a JSON document that a path such as "model.merges.0" leads to."""
    *parents, last = [int(key) if key.isdigit() else key for key in where.split(".")]
    part = document
    for key in parents:
        part = part[key]
    part[last] = value
    return document


def write_gguf(path: Path, settings: dict[str, object]) -> Path:
    """A vocabulary-only GGUF. `settings` are its tokenizer.ggml.* keys; None leaves one out."""
    writer = gguf.GGUFWriter(path, "llama")
    for name, value in settings.items():
        if value is not None:
            kind = gguf.GGUFValueType.UINT32 if name.endswith("_id") else gguf.GGUFValueType.get_type(value)
            kind = gguf.GGUFValueType.ARRAY if isinstance(value, bytes) else kind
            writer.add_key_value(f"tokenizer.ggml.{name}", value, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def byte_level_settings(name: str) -> dict[str, object]:
    document = json.loads(byte_level(name).to_str())
    vocab = document["model"]["vocab"]
    added = [entry for entry in document["added_tokens"] if entry["id"] >= len(vocab)]
    kinds = [gguf.TokenType.CONTROL if entry["special"] else gguf.TokenType.USER_DEFINED for entry in added]
    return {
        "model": "gpt2",
        "pre": name,
        "tokens": sorted(vocab, key=vocab.get) + [entry["content"] for entry in added],
        "token_type": [int(kind) for kind in [gguf.TokenType.NORMAL] * len(vocab) + kinds],
        "merges": [" ".join(merge) for merge in document["model"]["merges"]],
        "bos_token_id": len(vocab),
        "eos_token_id": len(vocab),
    }


def sentencepiece_settings(model: bytes) -> dict[str, object]:
    pieces = ModelProto.FromString(model).pieces
    return {
        "model": "llama",
        "tokens": [piece.piece for piece in pieces],
        "scores": [piece.score for piece in pieces],
        "token_type": [piece.type for piece in pieces],
    }
