"""What the scripted model is given: marks that tell it what to answer, and a tokenizer with one token for each byte."""

import json
import re

from bench.byte_alphabet import byte_alphabet

END = "<|im_end|>"

# ChatML, with reasoning and JSON tool calls written as Qwen's models write them.
TEMPLATE = """\
{%- if tools %}
  {{- '<|im_start|>system\\nTo use one of these, write <tool_call>\\n{"name": NAME, "arguments": {}}\\n</tool_call>' }}
  {%- for tool in tools %}{{ '\\n' + tool | tojson }}{% endfor %}
  {{- '<|im_end|>\\n' }}
{%- endif %}
{%- for message in messages %}
  {{- '<|im_start|>' + message.role + '\\n' }}
  {%- if message.reasoning_content %}{{ '<think>\\n' + message.reasoning_content + '\\n</think>\\n\\n' }}{% endif %}
  {%- if message.content %}{{ '' + message.content }}{% endif %}
  {%- for call in message.tool_calls or [] %}
    {%- if message.content or not loop.first %}{{ '\\n' }}{% endif %}
    {{- '<tool_call>\\n{"name": "' + call.function.name + '", "arguments": ' }}
    {{- call.function.arguments | tojson + '}\\n</tool_call>' }}
  {%- endfor %}
  {{- '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
  {{- '<|im_start|>assistant\\n' }}
  {%- if enable_thinking is false %}{{ '<think>\\n\\n</think>\\n\\n' }}{% endif %}
{%- endif %}
"""


def script(say="Hello.", *, times=None, delay_ms=None, fail_at=None):
    """Text to put anywhere in a prompt; the last one counts. `say` is text or bytes. See scripted_model.h."""
    said = say.encode() if isinstance(say, str) else say
    parts = {"say": said.hex(), "times": times, "delay_ms": delay_ms, "fail_at": fail_at}
    return "[[script " + " ".join(f"{name}={value}" for name, value in parts.items() if value is not None) + "]]"


def asking(say="Hello.", **options):
    """The messages of a chat whose answer is `say`."""
    return [{"role": "user", "content": script(say, **options)}]


def call(name, **arguments):
    """A tool call as TEMPLATE's model writes it."""
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments}, ensure_ascii=False)}\n</tool_call>"


def thinking(reasoning):
    return f"<think>\n{reasoning}\n</think>\n\n"


def save_scripted_model(folder, template=TEMPLATE, *, control=None, added=(), eos=END, bos=None):
    """Token N is byte N; then come `eos`, `bos`, the `control` tokens, and the `added` ones, which are not special.

    The control tokens are by default all that the template spells as <|name|>. A template of None makes a base model.
    """
    if control is None:
        control = re.findall(r"<\|\w+\|>", template or "")
    spellings = dict.fromkeys(filter(None, [eos, bos, *control, *added]))
    plain = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
    tokenizer = {
        "added_tokens": [
            {"id": token, "content": spelling, "special": spelling not in added, **plain}
            for token, spelling in enumerate(spellings, 256)
        ],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": {letter: byte for byte, letter in enumerate(byte_alphabet())}, "merges": []},
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": eos, "bos_token": bos}))
    (folder / "config.json").write_text(json.dumps({"model_type": "scripted"}))
    if template is not None:
        (folder / "chat_template.jinja").write_text(template)
    return folder


def spell(folder, tokens):
    """The text of tokens of the model that save_scripted_model wrote there."""
    added = json.loads((folder / "tokenizer.json").read_text())["added_tokens"]
    pieces = [bytes([byte]) for byte in range(256)] + [token["content"].encode() for token in added]
    return b"".join(pieces[token] for token in tokens).decode(errors="replace")
