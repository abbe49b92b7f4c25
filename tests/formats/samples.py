"""Tools, messages and, for each format, a template that stands for it and an answer as its models write one."""

import json


def tool(name, parameters, **more):
    return {"type": "function", "function": {"name": name, "description": "Does it.", "parameters": parameters, **more}}


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def says(role, content, **more):
    return {"role": role, "content": content, **more}


def call(call_id, name, arguments):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def calls_of(answer):
    return [(each["name"], json.loads(each["arguments"])) for each in answer["calls"]]


def template_with(signs):
    """A small template that is taken for the format whose signs these are."""
    turns = "{% for m in messages %}<{{ m.role }}>{{ m.content }}\n{% endfor %}<assistant>"
    return "{# " + signs + " #}" + turns


QUESTION = says("user", "What now?")
TEXT = {"type": "string", "description": "Words."}
COUNT = {"type": "integer", "description": "How many."}
WRITE = tool("write", record(text=TEXT, count=COUNT))
CALL = ("write", {"text": " 12\n", "count": 3})
ARGUMENTS = json.dumps(CALL[1])
ENVELOPE = '{"name": "write", "arguments": ' + ARGUMENTS + "}"
GLM = "<arg_key>text</arg_key>\n<arg_value> 12\n</arg_value>\n<arg_key>count</arg_key>\n<arg_value>3</arg_value>\n"
DSML = (
    '\n<｜DSML｜invoke name="write">\n<｜DSML｜parameter name="text" string="true"> 12\n</｜DSML｜parameter>\n'
    '<｜DSML｜parameter name="count" string="false">3</｜DSML｜parameter>\n</｜DSML｜invoke>\n'
)

# name: (signs, CALL as it is written)
FORMATS = {
    "harmony": (
        "<|channel|>analysis <|call|>",
        "<|channel|>commentary to=functions.write <|constrain|>json<|message|>" + ARGUMENTS,
    ),
    "deepseek-v4": ("<｜DSML｜tool_calls>", f"<｜DSML｜tool_calls>{DSML}</｜DSML｜tool_calls>"),
    "deepseek-v3.2": ("<｜DSML｜function_calls>", f"<｜DSML｜function_calls>{DSML}</｜DSML｜function_calls>"),
    "deepseek-v3": (
        "<｜tool▁calls▁begin｜> ```json",
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>write\n"
        f"```json\n{ARGUMENTS}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    ),
    "deepseek-v3.1": (
        "<｜tool▁calls▁begin｜>",
        f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>write<｜tool▁sep｜>{ARGUMENTS}<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    ),
    "kimi": (
        "<|tool_calls_section_begin|>",
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.write:0<|tool_call_argument_begin|>"
        f"{ARGUMENTS}<|tool_call_end|><|tool_calls_section_end|>",
    ),
    "minimax": (
        "<minimax:tool_call>",
        '<minimax:tool_call>\n<invoke name="write">\n<parameter name="text"> 12\n</parameter>\n'
        '<parameter name="count">3</parameter>\n</invoke>\n</minimax:tool_call>',
    ),
    "gemma-4": ("<|tool_call>call:", '<|tool_call>call:write{count:3,text:<|"|> 12\n<|"|>}<tool_call|>'),
    "lfm2": ("List of tools: <|im_start|>", '<|tool_call_start|>[write(text=" 12\\n", count=3)]<|tool_call_end|>'),
    "glm": ("<tool_call> <arg_key>", f"<tool_call>write\n{GLM}</tool_call>"),
    "glm-4.7": ("<tool_call> </arg_key><arg_value>", "<tool_call>write" + GLM.replace(">\n", ">") + "</tool_call>"),
    "qwen-xml": (
        "<tool_call> <parameter=",
        "<tool_call>\n<function=write>\n<parameter=text>\n 12\n\n</parameter>\n<parameter=count>\n3\n</parameter>\n"
        "</function>\n</tool_call>",
    ),
    "nemotron-2": ("<TOOLCALL>", f"<TOOLCALL>[{ENVELOPE}]</TOOLCALL>"),
    "mistral-ids": ("[TOOL_CALLS] [CALL_ID]", "[TOOL_CALLS]write[CALL_ID]call00000[ARGS]" + ARGUMENTS),
    "mistral": ("[TOOL_CALLS] [ARGS]", "[TOOL_CALLS]write[ARGS]" + ARGUMENTS),
    "mistral-list": ("[TOOL_CALLS]", f"[TOOL_CALLS][{ENVELOPE}]"),
    "granite": ("<|tool_call|> <|start_of_role|>", f"<|tool_call|>[{ENVELOPE}]"),
    "llama": ('<|start_header_id|>ipython "parameters": dictionary', ENVELOPE.replace("arguments", "parameters")),
    "llama-4": ('<|header_start|>ipython "parameters": dictionary', ENVELOPE.replace("arguments", "parameters")),
    "hermes": ("<tool_call> </tool_call>", f"<tool_call>\n{ENVELOPE}\n</tool_call>"),
}
