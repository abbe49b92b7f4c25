"""Each family's published template, with reasoning and a call, through the three protocols."""

import json
import re

import pytest

from formats.samples import CALL, FORMATS, WRITE, says
from server.scripts import script

CONTROL = r"<\|[\w\"]+\|?>|<\w+\|>|<｜[\w▁]+｜>|｜DSML｜"
SCHEMA = WRITE["function"]["parameters"]
# template: (its format, the token that ends a call's turn, how reasoning goes on from the prompt)
FAMILIES = {
    "openai-gpt-oss-120b": ("harmony", "<|call|>", "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"),
    "Qwen3.5-4B": ("qwen-xml", "<|im_end|>", "Hm.\n</think>\n\n"),
    "NVIDIA-Nemotron-3-Nano-30B-A3B-BF16": ("qwen-xml", "<|im_end|>", "Hm.\n</think>\n"),
    "GLM-4.6": ("glm", "<|observation|>", "\n<think>Hm.</think>\n"),
    "GLM-4.7-Flash": ("glm-4.7", "<|observation|>", "Hm.</think>"),
    "deepseek-ai-DeepSeek-V3.1": ("deepseek-v3.1", "<｜end▁of▁sentence｜>", "Hm.</think>"),
    "deepseek-ai-DeepSeek-V4": ("deepseek-v4", "<｜end▁of▁sentence｜>", "Hm.</think>\n\n"),
    "google-gemma-4-31B-it": ("gemma-4", "<|tool_response>", "<|channel>thought\nHm.\n<channel|>"),
    "moonshotai-Kimi-K2": ("kimi", "<|im_end|>", ""),
    "LFM2-8B-A1B": ("lfm2", "<|im_end|>", ""),
}


def by_chat_completions(server, question, result):
    """Gives the first answer's reasoning and call, and the text of the answer to `result`."""
    options = {"model": "any", "tools": [WRITE], "reasoning_effort": "high"}
    create = server.openai().chat.completions.create
    message = create(messages=[question], tool_choice="required", **options).choices[0].message
    (made,) = message.tool_calls
    last = create(messages=[question, message, says("tool", result, tool_call_id=made.id)], **options)
    reasoning = getattr(message, "reasoning_content", None) or ""
    return reasoning, (made.function.name, json.loads(made.function.arguments)), last.choices[0].message.content


def by_responses(server, question, result):
    tools = [{"type": "function", "name": "write", "parameters": SCHEMA, "strict": False}]
    options = {"model": "any", "tools": tools, "reasoning": {"effort": "high"}}
    responses = server.openai().responses
    with responses.stream(input=[question], **options) as stream:
        *thoughts, made = stream.get_final_response().output
    given = {"type": "function_call", "call_id": made.call_id, "name": made.name, "arguments": made.arguments}
    output = {"type": "function_call_output", "call_id": made.call_id, "output": result}
    earlier = [thought.model_dump(exclude_none=True) for thought in thoughts]
    last = responses.create(input=[question, *earlier, given, output], **options)
    reasoning = "".join(part.text for thought in thoughts for part in thought.content)
    return reasoning, (made.name, json.loads(made.arguments)), last.output_text


def by_messages(server, question, result):
    tools = [{"name": "write", "input_schema": SCHEMA}]
    options = {"model": "any", "max_tokens": 2000, "tools": tools, "thinking": {"type": "adaptive"}}
    messages = server.anthropic().messages
    with messages.stream(messages=[question], **options) as stream:
        *thoughts, made = blocks = stream.get_final_message().content
    results = [{"type": "tool_result", "tool_use_id": made.id, "content": result}]
    last = messages.create(messages=[question, says("assistant", blocks), says("user", results)], **options)
    return "".join(thought.thinking for thought in thoughts), (made.name, made.input), last.content[-1].text


@pytest.mark.parametrize("name", FAMILIES)
def test_reasoning_a_call_and_its_result_pass_through_every_protocol(own_scripted, corpus, name):
    template = (corpus / "templates" / f"{name}.jinja").read_text()
    call_format, end, thought = FAMILIES[name]
    written = FORMATS[call_format][1]
    # The files declare another stop token, so `end` must be known by its spelling.
    server = own_scripted(
        template=template, control=[*re.findall(CONTROL, template + written), end], eos="<stop>", bos="<s>"
    )
    question = says("user", script(f"{thought}{written}{end}Never sent."))
    # After a result, V3.1 answers with no reasoning.
    answer = {"harmony": f"{thought}<|channel|>final<|message|>", "deepseek-v3.1": ""}.get(call_format, thought)
    for protocol in (by_chat_completions, by_responses, by_messages):
        reasoning, made, text = protocol(server, question, script(answer + "Done."))
        assert (reasoning, made, text) == ("Hm." if thought else "", CALL, "Done."), protocol.__name__
        history = server.last_prompt().split("]]")[-2]  # between the two scripts
        assert " 12" in history, protocol.__name__
        assert ("Hm." in history) == (thought != "" and call_format != "deepseek-v3.1"), protocol.__name__
