"""/v1/models and /tokenize."""

import json

import pytest

from model import tiny_models
from server.scripts import END, asking, save_scripted_model

TEXT = "the other é<|end|>"


def test_model_is_listed_with_its_context(tiny, conforms):
    [listed] = conforms("ListModelsResponse", tiny.get("/v1/models").json())["data"]
    assert (listed["id"], listed["context_length"], listed["architecture"]) == ("tiny", 512, "qwen3_moe")
    assert [model.id for model in tiny.openai().models.list()] == ["tiny"]


@pytest.mark.parametrize("name", ["scripted", "org/other:Q4_K_M"])
def test_any_name_finds_the_model(scripted, conforms, name):
    assert conforms("Model", scripted.openai().models.retrieve(name).to_dict())["id"] == "scripted"


@pytest.mark.parametrize("field", ["content", "prompt"])
def test_text_gives_the_ids_of_transformers(tiny, field):
    expected = tiny_models.tokenizer().encode(TEXT)
    reply = tiny.post("/tokenize", {field: TEXT}).json()
    assert (reply["tokens"], reply["count"], reply["max_model_len"]) == (expected, len(expected), 512)
    as_text = tiny.post("/tokenize", {field: TEXT, "parse_special": False}).json()["tokens"]
    assert as_text == tiny_models.tokenizer().encode(TEXT, split_special_tokens=True)


@pytest.mark.parametrize("adds", [True, False])
def test_messages_give_the_ids_of_transformers(tiny, adds):
    messages = [{"role": "user", "content": "the other"}]
    expected = tiny_models.tokenizer().apply_chat_template(messages, add_generation_prompt=adds)["input_ids"]
    assert tiny.post("/tokenize", {"messages": messages, "add_generation_prompt": adds}).json()["tokens"] == expected


def test_messages_give_the_prompt_that_a_chat_gets(scripted):
    body = {"messages": asking(), "tools": [{"function": {"name": "time"}}], "reasoning_effort": "none"}
    assert scripted.post("/v1/chat/completions", body).status == 200
    assert scripted.post("/tokenize", body).json()["tokens"] == scripted.prompts()[-1]


def test_pieces_come_in_either_servers_form(scripted):
    reply = scripted.post("/tokenize", {"content": "aé" + END, "with_pieces": True, "return_token_strs": True}).json()
    assert [(token["id"], token["piece"]) for token in reply["tokens"]] == [
        (97, "a"),
        (195, [195]),
        (169, [169]),
        (256, END),
    ]
    assert reply["token_strs"] == ["a", r"bytes:\xc3", r"bytes:\xa9", END]


def test_start_token_is_added_as_each_servers_clients_expect(own_scripted, tmp_path):
    model = save_scripted_model(tmp_path, None, bos="<s>")
    tokenizer = json.loads((model / "tokenizer.json").read_text())
    tokenizer["post_processor"] = {
        "type": "TemplateProcessing",
        "single": [{"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}],
        "special_tokens": {"<s>": {"id": "<s>", "ids": [257], "tokens": ["<s>"]}},
    }
    (model / "tokenizer.json").write_text(json.dumps(tokenizer))
    server = own_scripted(model=model)
    for body, tokens in [
        ({"content": "a"}, [97]),
        ({"content": "a", "add_special": True}, [257, 97]),
        ({"prompt": "a"}, [257, 97]),
        ({"prompt": "a", "add_special_tokens": False}, [97]),
    ]:
        assert server.post("/tokenize", body).json()["tokens"] == tokens

    [echo] = server.post("/v1/completions", {"prompt": "ab", "echo": True, "logprobs": 0, "max_tokens": 0}).json()[
        "choices"
    ]
    assert (echo["text"], echo["logprobs"]["tokens"], echo["logprobs"]["text_offset"]) == (
        "ab",
        ["<s>", "a", "b"],
        [0, 0, 1],
    )


@pytest.mark.parametrize(
    ("cause", "body"),
    [("`content`", {}), ("`prompt`", {"prompt": [1]}), ("65536", {"content": "a " * 40000, "with_pieces": True})],
    ids=["no text", "ids", "too many pieces"],
)
def test_bad_request_is_refused_with_its_cause(scripted, cause, body):
    reply = scripted.post("/tokenize", body)
    assert reply.status == 400 and cause in reply.json()["error"]["message"]
