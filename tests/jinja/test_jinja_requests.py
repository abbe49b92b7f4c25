"""Where templates are found, the forms that requests take, and the `template` command."""

import json

import pytest

from jinja.conversations import THANKS, TOOLS, call, request, say

PLAIN = json.dumps({"messages": [THANKS]})
WITH_TOOLS = json.dumps({"messages": [THANKS], "tools": TOOLS})
USUAL, TOOL_USE = "usual{{ eos_token }}", "tools{{ tools | length }}"
NAMED = [
    {"name": "rag", "template": "{{"},
    {"name": "tool_use", "template": TOOL_USE},
    {"name": "default", "template": USUAL},
]
TURNS = "{% for m in messages %}{{ m.role + ':' + m.content + ';' }}{% endfor %}"
PARTS = [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
IMAGE = {"type": "image_url", "image_url": {"url": "data:,"}}


def set_config_template(model, value):
    path = model / "tokenizer_config.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "chat_template": value}))


def prompts(sluice, model):
    return [sluice("template", model, stdin=asked).stdout for asked in (PLAIN, WITH_TOOLS)]


@pytest.mark.parametrize(("value", "with_tools"), [(USUAL, "usual</s>"), (NAMED, "tools2")])
def test_the_template_is_found_in_tokenizer_config(sluice, model, value, with_tools):
    set_config_template(model, value)
    assert prompts(sluice, model) == ["usual</s>", with_tools]


def test_the_template_is_found_in_chat_template_json(sluice, model):
    (model / "chat_template.json").write_text(json.dumps({"chat_template": USUAL}))
    assert prompts(sluice, model) == ["usual</s>"] * 2


def test_jinja_files_hide_the_template_in_tokenizer_config(sluice, model):
    set_config_template(model, "stale")
    (model / "chat_template.jinja").write_bytes(b"\xef\xbb\xbf" + USUAL.encode() + b"\r\n")
    (model / "additional_chat_templates").mkdir()
    (model / "additional_chat_templates" / "tool_use.jinja").write_text(TOOL_USE)
    assert prompts(sluice, model) == ["usual</s>", "tools2"]


def test_the_templates_are_found_in_a_gguf(sluice, tmp_path):
    import gguf

    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "llama")
    writer.add_tokenizer_model("llama")
    writer.add_token_list(["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))])
    writer.add_token_scores([0.0] * 259)
    writer.add_token_types([2, 3, 3] + [6] * 256)
    writer.add_eos_token_id(2)
    writer.add_chat_template(NAMED)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    assert prompts(sluice, tmp_path / "model.gguf") == ["usual</s>", "tools2"]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (None, "has no chat template, so it cannot chat. `sluice run --raw` works"),
        (7, "neither a string nor a list of named templates"),
        (NAMED[:2], "only chat template is for requests with tools"),
        ("\n{% if %}", "tokenizer_config.json cannot be read at line 2"),
    ],
)
def test_a_missing_or_broken_template_is_named(sluice, model, value, message):
    set_config_template(model, value)
    result = sluice("template", model, stdin=PLAIN, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr


def test_a_bare_template_takes_its_tokens_from_the_request(sluice, tmp_path):
    path = tmp_path / "bare.jinja"
    path.write_text("{{ bos_token }}\n{{ eos_token }}{{ model }}{{ add_generation_prompt }}")
    asked = json.dumps(
        {"messages": [THANKS], "model": "any", "bos_token": "é\0", "chat_template_kwargs": {"eos_token": "E"}}
    )
    assert sluice("template", path, stdin=asked).stdout == "é\0\nETrue"
    assert json.loads(sluice("template", path, "--json", stdin=asked).stdout) == "é\0\nETrue"


def test_a_template_that_is_not_utf8_is_refused(sluice, tmp_path):
    (tmp_path / "latin.jinja").write_bytes("a\né".encode("latin-1"))
    assert (
        "line 2: it is not valid UTF-8" in sluice("template", tmp_path / "latin.jinja", stdin=PLAIN, check=False).stderr
    )


def test_a_raised_message_is_a_refusal(render):
    answer = render("\n{{ raise_exception('Roles must ' ~ 'alternate.') }}", request(THANKS))
    assert answer == {
        "kind": "refusal",
        "error": "the chat template refuses this request at line 2: Roles must alternate.",
    }


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ([THANKS], "`messages`"),
        ("hello", "`messages`"),
        ({"messages": []}, "`messages`"),
        ({"messages": ["hello"]}, "`messages`"),
        (request({"content": "a"}), "`role`"),
        (request(THANKS, tools={}), "`tools`"),
        (request(THANKS, documents=["a"]), "`documents`"),
        (request(THANKS, add_generation_prompt="no"), "`add_generation_prompt`"),
        (request(THANKS, chat_template_kwargs=[]), "`chat_template_kwargs`"),
        (request(say("user", [*PARTS, IMAGE])), "image_url"),
    ],
)
def test_a_malformed_request_is_the_callers_fault(render, asked, cause):
    answer = render(TURNS, asked)
    assert answer["kind"] == "request"
    assert cause in answer["error"]


def test_an_image_is_never_encoded_even_if_the_template_skips_it(probe, model):
    source = "{% for part in messages[0].content %}{{ part.text }}{% endfor %}"
    job = {"source": source, "request": request(say("user", [*PARTS, IMAGE]))}
    rendered, encoded = probe([job, {**job, "model": str(model)}])
    assert rendered == {"text": "ab"}
    assert encoded["kind"] == "request"


def test_parts_null_content_and_the_developer_role_suit_a_plain_template(render):
    asked = request(say("developer", "d"), say("user", PARTS), say("assistant", None), say("system", "s"), tools=None)
    assert render(TURNS, asked) == {"text": "system:d;user:a\nb;assistant:;system:s;"}


@pytest.mark.parametrize(
    ("use", "arguments", "expected"),
    [
        ("a | tojson", '{"k":1}', '{"k": 1}'),
        ("a | tojson", "", "{}"),
        ("a | tojson", '{"k":', '"{\\"k\\":"'),
        ("a if a is string else a | tojson", '{"k":1}', '{"k":1}'),
        ("a", '{"k":1}', '{"k":1}'),
        ("a if a is string else a | items | map('join', '=') | join", '{"k":1}', "k=1"),
    ],
)
def test_string_arguments_become_an_object_unless_the_template_wants_the_string(render, use, arguments, expected):
    source = """{% for m in messages %}{% for c in m.tool_calls %}
        {% set a = c.function.arguments %}{{ USE }}{% endfor %}{% endfor %}"""
    asked = request(THANKS, say("assistant", None, tool_calls=[call(1, "f", arguments)]))
    assert render(source.replace("USE", use), asked) == {"text": expected}
