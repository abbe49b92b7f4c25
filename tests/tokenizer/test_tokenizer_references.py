"""Sluice's tokens against those of the tokenizers and sentencepiece packages and of llama.cpp."""

import itertools
import json
import re
import subprocess
import unicodedata

import pytest
import sentencepiece
from tokenizers import AddedToken, Regex, Tokenizer, decoders, pre_tokenizers

from tokenizer import vocabularies
from tokenizer.vocabularies import AWKWARD, CONTROL, DECOMPOSED, FAMILIES, WHOLE_WORD, varied_texts

MARKUP = [*CONTROL, "<tool_call>", "<|im_", "<s>", "</s>", f"\n{WHOLE_WORD}\n"]
TEXTS = varied_texts(3, 400, MARKUP + DECOMPOSED + AWKWARD)
# A GGUF records no normaliser, so its text is in NFC already.
GGUF_TEXT = "".join(varied_texts(4, 400, MARKUP))


def assert_same(texts, ours, theirs):
    for text, our_tokens, their_tokens in zip(texts, ours, theirs, strict=True):
        assert our_tokens == their_tokens, ascii(text[:300])


def assert_matches_tokenizers(probe, path, texts):
    reference = Tokenizer.from_file(str(path))
    report = probe(path, texts)
    for mode in ["read", "as_text"]:
        reference.encode_special_tokens = mode == "as_text"
        assert_same(texts, report[mode], [reference.encode(text, add_special_tokens=False).ids for text in texts])
    assert report["size"] == reference.get_vocab_size()


def saved(tokenizer, folder):
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder / "tokenizer.json"


@pytest.fixture(scope="module")
def sentencepiece_model():
    return vocabularies.sentencepiece_model()


@pytest.fixture
def llama_tokenize(llama_tool):
    def run(model, text, *flags):
        command = [
            llama_tool("llama-tokenize"),
            "-m",
            model,
            "--stdin",
            "--ids",
            "--no-escape",
            "--log-disable",
            *flags,
        ]
        return json.loads(subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout)

    return run


@pytest.mark.parametrize("name", ["gpt-2", "deepseek-coder", "falcon", "starcoder", "llama-spm"])
def test_published_vocabulary_cases_pass(probe, corpus, name):
    model = corpus / "vocab" / f"ggml-vocab-{name}.gguf"
    texts = model.with_suffix(".gguf.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
    lines = model.with_suffix(".gguf.out").read_text().splitlines()
    report = probe(model, texts)
    assert len(texts) == 46
    assert_same(texts, report["as_text"], [[int(token) for token in line.split()] for line in lines])
    assert report["decoded"] == [" " + text if text and report["prefixes_space"] else text for text in texts]


@pytest.mark.parametrize("model", ["granite_dir", "smollm_dir"])
def test_real_model_matches_tokenizers(probe, request, model):
    texts = varied_texts(5, 2000, [*MARKUP, "<|start_of_role|>", "<|end_of_text|>", *DECOMPOSED, *AWKWARD])
    assert_matches_tokenizers(probe, request.getfixturevalue(model) / "tokenizer.json", texts)


@pytest.mark.parametrize("name", FAMILIES)
def test_family_matches_tokenizers(probe, tmp_path, name):
    assert_matches_tokenizers(probe, saved(vocabularies.byte_level(name), tmp_path), TEXTS)


@pytest.mark.parametrize("name", FAMILIES)
def test_named_split_matches_the_tokenizer_that_it_was_converted_from(probe, tmp_path, name):
    model = vocabularies.write_gguf(tmp_path / "vocab.gguf", vocabularies.byte_level_settings(name))
    assert probe(model, [GGUF_TEXT])["read"] == [vocabularies.byte_level(name).encode(GGUF_TEXT).ids]


ALIASES = [
    "mpt",
    "phi-2",
    "roberta-bpe",
    "starcoder",
    "command-r",
    "llama3",
    "llama-v3",
    "falcon3",
    "smaug-bpe",
    "deepseek-r1-qwen",
    "granite-docling",
    "lfm2",
    "chatglm-bpe",
    "llama4",
    "minimax-m2",
    "joyai-llm",
]
# llama.cpp only approximates some patterns, and parts from the model's own tokenizer on these. Sluice does not follow.
LLAMA_CPP_DIFFERS = {
    **dict.fromkeys(["tekken", "gpt-4o", "llama4", "minimax-m2"], "हिन्दी|[ÜПΕ𝒳]"),  # it misses marks and most capitals
    **dict.fromkeys(["deepseek-coder", "deepseek-llm"], "\u3000"),  # it misses wide spaces in a range of code points
    **dict.fromkeys(["deepseek-v3", "joyai-llm"], "~"),  # it does not count the tilde as a symbol
    "glm4": WHOLE_WORD,  # it merges a word that is a token
    "kimi-k2": f"{WHOLE_WORD}|हिन्दी|[A-ZÜПΕ𝒳]",  # so too, and it misses marks, and makes no cut before a capital
}


@pytest.mark.parametrize("name", [*FAMILIES, *ALIASES])
def test_named_split_matches_llama_cpp(probe, llama_tokenize, tmp_path, name):
    settings = vocabularies.byte_level_settings(name if name in FAMILIES else "gpt-2") | {"pre": name}
    model = vocabularies.write_gguf(tmp_path / "vocab.gguf", settings)
    text = re.sub(LLAMA_CPP_DIFFERS.get(name, ""), "", GGUF_TEXT)
    report = probe(model, [text])
    assert report["start"] + report["read"][0] == llama_tokenize(model, text)
    assert report["as_text"][0] == llama_tokenize(model, text, "--no-bos", "--no-parse-special")


def test_trained_vocabulary_tells_the_families_apart():
    tokens = {name: vocabularies.byte_level(name).encode(GGUF_TEXT).ids for name in FAMILIES}
    alike = [(one, other) for one, other in itertools.combinations(FAMILIES, 2) if tokens[one] == tokens[other]]
    assert alike == [("refact", "smollm"), ("llama-bpe", "glm4")]


@pytest.mark.parametrize(("name", "same"), [("pixtral", "tekken"), ("glm5", "glm4")])
def test_name_that_our_llama_cpp_lacks_or_misreads_cuts_as_its_model_does(probe, tmp_path, name, same):
    model = vocabularies.write_gguf(tmp_path / "vocab.gguf", vocabularies.byte_level_settings(same) | {"pre": name})
    assert probe(model, [GGUF_TEXT])["read"] == [vocabularies.byte_level(same).encode(GGUF_TEXT).ids]


# The tests' pattern for DeepSeek LLM has only a part of its letters.
@pytest.mark.parametrize("name", [name for name in FAMILIES if name != "deepseek-llm"])
def test_split_is_named_from_the_patterns_of_a_tokenizer_json(probe, tmp_path, name):
    expected = {"olmo": "gpt-2", "smollm": "refact", "glm4": "llama-bpe"}.get(name, name)
    assert probe(saved(vocabularies.byte_level(name), tmp_path), [], "--split") == expected


def test_split_that_no_gguf_can_name_gets_no_name(probe, tmp_path):
    tokenizer = vocabularies.byte_level("qwen2")
    steps = vocabularies.split(vocabularies.LLAMA3.replace("{1,3}", "{1,2}"))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*steps, vocabularies.byte_step()])
    assert probe(saved(tokenizer, tmp_path), [], "--split") == ""


def test_gemma_gguf_matches_llama_cpp_and_its_tokenizer_json(probe, llama_tokenize, tmp_path):
    # As in Gemma's own vocabulary, no token has a newline beside anything else.
    trained = vocabularies.sentencepiece_model(user_defined_symbols=["\n"])
    tokenizer = vocabularies.from_sentencepiece(trained, "gemma")
    settings = vocabularies.sentencepiece_settings(trained)
    settings["token_type"] = [1 if kind == 4 else kind for kind in settings["token_type"]] + [4]
    settings["tokens"].append("<|tool_call>")
    merges = [" ".join(merge) for merge in json.loads(tokenizer.to_str())["model"]["merges"]]
    settings |= {"model": "gemma4", "merges": merges, "scores": None, "bos_token_id": 1, "add_bos_token": False}
    model = vocabularies.write_gguf(tmp_path / "vocab.gguf", settings)
    report = probe(model, [GGUF_TEXT, "<|tool_call>"])
    assert report["start"] + report["read"][0] == llama_tokenize(model, GGUF_TEXT) == tokenizer.encode(GGUF_TEXT).ids
    assert report["read"][1] == [len(settings["tokens"]) - 1] != report["as_text"][1]


# Each family's control tokens: those that end an answer, and some that do not.
ENDINGS = {
    "gpt-oss": ("<|return|> <|call|>", "<|end|> <|start|> <|channel|> <|message|>"),
    "glm": ("<|user|> <|observation|>", "<|assistant|> <|system|> [gMASK]"),
    "minimax": ("[e~[", "]~b] ]~!b["),
    "deepseek": ("<｜end▁of▁sentence｜>", "<｜User｜> <｜tool▁calls▁end｜>"),
    "kimi": ("[EOS] [EOT]", "[BOS] <|im_middle|> <|tool_calls_section_end|>"),
    "gemma": ("<eos> <turn|> <|tool_response>", "<|turn> <tool_call|> <channel|>"),
    "llama-4": ("<|eot|> <|eom|> <|end_of_text|>", "<|header_end|> <|python_end|>"),
}
# llama.cpp stops at these only where a file declares them.
UNKNOWN_TO_LLAMA_CPP = {"<|user|>", "<|observation|>", "[e~[", "<|eot|>", "<|eom|>"}


@pytest.mark.parametrize("name", ENDINGS)
def test_undeclared_stop_tokens_are_those_of_llama_cpp(probe, llama_tool, tmp_path, name):
    ends, others = (spellings.split() for spellings in ENDINGS[name])
    settings = vocabularies.byte_level_settings("qwen2")
    settings["tokens"] += ends + others
    settings["token_type"] += [3] * len(ends + others)
    model = vocabularies.write_gguf(tmp_path / "vocab.gguf", settings)
    ours = {settings["tokens"][token] for token in probe(model)["stops"]}
    assert ours == {*ends, "<|endoftext|>", "<|im_end|>"}
    result = subprocess.run([llama_tool("llama-tokenize"), "-m", model, "-p", "a"], capture_output=True, check=True)
    theirs = set(re.findall(r"EOG token += \d+ '(.*)'", (result.stdout + result.stderr).decode()))
    assert theirs - UNKNOWN_TO_LLAMA_CPP == ours - UNKNOWN_TO_LLAMA_CPP


@pytest.mark.parametrize("form", vocabularies.SENTENCEPIECE_FORMS)
def test_sentencepiece_json_matches_tokenizers(probe, tmp_path, sentencepiece_model, form):
    tokenizer = vocabularies.from_sentencepiece(sentencepiece_model, form)
    tokenizer.add_tokens([AddedToken("<tool_call>", normalized=True), AddedToken("<|im_end|>", normalized=False)])
    assert_matches_tokenizers(probe, saved(tokenizer, tmp_path), TEXTS)


@pytest.mark.parametrize("changes", [{}, {"add_dummy_prefix": False}, {"user_defined_symbols": ["<tool_call>", "▁▁"]}])
def test_tokenizer_model_matches_sentencepiece(probe, tmp_path, changes):
    model = vocabularies.sentencepiece_model(**changes)
    (tmp_path / "tokenizer.model").write_bytes(model)
    report = probe(tmp_path, TEXTS)
    assert_same(TEXTS, report["as_text"], sentencepiece.SentencePieceProcessor(model_proto=model).encode(TEXTS))
    assert (report["start"], report["stops"]) == ([1], [2])
    assert report["prefixes_space"] == changes.get("add_dummy_prefix", True)


@pytest.mark.parametrize("prefix", [None, False])
def test_sentencepiece_gguf_matches_llama_cpp(probe, llama_tokenize, tmp_path, sentencepiece_model, prefix):
    settings = vocabularies.sentencepiece_settings(sentencepiece_model) | {"add_space_prefix": prefix}
    model = vocabularies.write_gguf(tmp_path / "vocab.gguf", settings)
    report = probe(model, [GGUF_TEXT])
    assert report["start"] + report["read"][0] == llama_tokenize(model, GGUF_TEXT)
    assert report["as_text"][0] == llama_tokenize(model, GGUF_TEXT, "--no-bos", "--no-parse-special")


@pytest.mark.parametrize("option", ["lstrip", "rstrip", "single_word", "normalized"])
def test_added_token_option_matches_tokenizers(probe, tmp_path, option):
    tokenizer = vocabularies.byte_level("qwen2")
    options = {"normalized": False, option: True}
    spellings = ["<a>", "<a><b>", "fox", "ne\u0301e"]
    tokenizer.add_tokens([AddedToken(spelling, **options) for spelling in spellings])
    tokenizer.add_special_tokens([AddedToken("<mask>", **options)])
    texts = varied_texts(6, 600, [*spellings, "<b>", "née", "<mask>", " <mask> ", "\u3000<a>\u2028"])
    assert_matches_tokenizers(probe, saved(tokenizer, tmp_path), texts)


@pytest.mark.parametrize(
    "step",
    [
        pre_tokenizers.Split("...", "isolated"),
        pre_tokenizers.Split(Regex(r"(?=(\d{3})+(?!\d))"), "isolated"),
        pre_tokenizers.Split(Regex(r"^\S|[\u0400-\u04FF]+|\d$"), "isolated"),
        pre_tokenizers.Split(Regex(r"\p{L}+"), "removed", invert=True),
        pre_tokenizers.Punctuation("isolated"),
        None,
    ],
    ids=["string", "empty-match", "anchors", "matches-only", "punctuation", "prefix-space"],
)
def test_pre_tokenizer_matches_tokenizers(probe, tmp_path, step):
    tokenizer = vocabularies.byte_level("gpt-2")
    steps = [step, vocabularies.byte_step()] if step else [pre_tokenizers.ByteLevel(add_prefix_space=True)]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    assert_matches_tokenizers(probe, saved(tokenizer, tmp_path), TEXTS)


def test_nfc_matches_python_on_every_character_that_it_touches(probe, tmp_path):
    # Normalisation never changes for a character once assigned, so Unicode 3.2's are a fair test of any version.
    assigned = [chr(code) for code in range(0x30000) if unicodedata.ucd_3_2_0.category(chr(code)) not in ("Cn", "Cs")]
    touched = [letter for letter in assigned if unicodedata.normalize("NFD", letter) != letter]
    marks = [letter for letter in assigned if unicodedata.combining(letter)]
    texts = ["".join(touched), unicodedata.normalize("NFD", "".join(touched)), "a" + "".join(marks), *DECOMPOSED]
    texts += ["".join(base + mark for mark in marks) for base in ["o", "ệ", "\u0f73", "가", "\u0b47"]]
    report = probe(saved(vocabularies.byte_level("qwen2"), tmp_path), texts)
    assert_same(texts, report["decoded"], [unicodedata.normalize("NFC", text) for text in texts])


# Nothing is timed: in quadratic time these would take hours, and meet the limit for a hang.
@pytest.mark.parametrize("name", ["qwen2", "olmo", "gpt-4o", "kimi-k2", "deepseek-llm", "sentencepiece"])
def test_megabyte_runs_are_tokenized(sluice, tmp_path, sentencepiece_model, name):
    is_bytes = name in FAMILIES
    tokenizer = (
        vocabularies.byte_level(name) if is_bytes else vocabularies.from_sentencepiece(sentencepiece_model, "never")
    )
    text = "A" * 2**20 + "1" + " " * 2**20 + "1a" + "\u0316\u0301" * 2**18
    tokens = json.loads(sluice("tokenize", saved(tokenizer, tmp_path), "-", "--json", stdin=text).stdout)
    if not is_bytes:
        tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback()])
    ordered = text[: -(2**19) - 1] + "á" + "\u0316" * 2**18 + "\u0301" * (2**18 - 1)
    same = tokenizer.decode(tokens) == (ordered if is_bytes and FAMILIES[name].nfc else text)
    assert same  # apart, or pytest would try to show how megabytes differ
