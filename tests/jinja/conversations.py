"""Chat requests that reach most branches of real templates."""

from typing import Any

Object = dict[str, Any]

# Those of the `model` fixture, in the order of their ids, which follow the 256 bytes.
CONTROL_TOKENS = ["<s>", "</s>", "<|user|>", "<|assistant|>", "<|system|>", "<|tool|>", "<|end|>", "<｜é｜>"]

WEATHER = {
    "name": "get_weather",
    "description": 'The weather "now" & <later>, in °C.\nIt\'s quick.',
    "parameters": {
        "type": "object",
        "properties": {
            "city": {"type": "string", "description": "A city, such as Zürich or 東京."},
            "unit": {
                "type": "string",
                "enum": ["celsius", "fahrenheit"],
                "description": "Which.",
                "default": "celsius",
            },
            "days": {"type": "integer", "description": "How many.", "minimum": 1, "maximum": 2**64 - 1},
        },
        "required": ["city"],
    },
}
SEARCH = {
    "name": "search",
    "description": "Searches.",
    "parameters": {
        "type": "object",
        "properties": {
            "terms": {"type": "array", "items": {"type": "string"}, "description": "Words."},
            "options": {
                "type": "object",
                "description": "More.",
                "properties": {"exact": {"type": "boolean", "description": "No stems.", "default": False}},
                "required": ["exact"],
            },
            "floor": {"type": "number", "description": "The least score.", "default": 1e-5, "nullable": True},
        },
        "required": ["terms"],
    },
}
TOOLS = [{"type": "function", "function": function} for function in (WEATHER, SEARCH)]


def say(role: str, content: Any, **more: Any) -> Object:
    return {"role": role, "content": content, **more}


def call(number: int, name: str, arguments: Any) -> Object:
    return {"id": f"call{number:05}", "type": "function", "function": {"name": name, "arguments": arguments}}


def result(number: int, name: str, content: Any) -> Object:
    return say("tool", content, tool_call_id=f"call{number:05}", name=name)


def request(*messages: Object, **fields: Any) -> Object:
    variables = {"bos_token": "<s>", "eos_token": "</s>", **fields.pop("variables", {})}
    return {"messages": list(messages), "chat_template_kwargs": variables, **fields}


SYSTEM = say("system", "Be brief.\n")
QUESTION = say("user", '  Wie ist\'s in Zürich?\u00a0天気は？ 🙂\r\n\\ "x" <b>\t')
ANSWER = say("assistant", " Grüß dich! Σας ευχαριστώ.\n\n")
THANKS = say("user", "Thanks.")
WEATHER_CALL = call(1, "get_weather", {"city": 'Zürich "Süd"\n', "days": 2})
SEARCH_CALL = call(2, "search", {"terms": ["雨", "it's"], "options": {"exact": True, "lang": None}, "floor": 0.5})
ONE_CALL = [QUESTION, say("assistant", "", tool_calls=[WEATHER_CALL]), result(1, "get_weather", '{"temp": "21 °C"}')]
TWO_CALLS = [
    QUESTION,
    say("assistant", "Let me look.", tool_calls=[WEATHER_CALL, SEARCH_CALL]),
    result(1, "get_weather", "Sunny"),
    result(2, "search", "Nothing"),
]
REASONED_CALL = say("assistant", "", reasoning_content="A tool knows.\n", tool_calls=[WEATHER_CALL])

REQUESTS = {
    "one question": request(QUESTION),
    "system prompt": request(SYSTEM, QUESTION),
    "turns": request(QUESTION, ANSWER, THANKS),
    "finished": request(SYSTEM, QUESTION, ANSWER, add_generation_prompt=False),
    "empty strings": request(say("system", ""), say("user", ""), say("assistant", ""), say("user", "")),
    "out of turn": request(ANSWER, QUESTION, THANKS),
    "late system": request(QUESTION, ANSWER, SYSTEM, THANKS),
    "no tools": request(QUESTION, tools=[]),
    "tools": request(QUESTION, tools=TOOLS),
    "bare tools": request(SYSTEM, QUESTION, tools=[WEATHER, SEARCH]),
    "one call": request(SYSTEM, *ONE_CALL, tools=TOOLS),
    "call without tools": request(*ONE_CALL, ANSWER, THANKS),
    "two calls": request(SYSTEM, *TWO_CALLS, ANSWER, THANKS, tools=TOOLS),
    "reasoning": request(QUESTION, {**ANSWER, "reasoning_content": "\nHmm, ß.\n"}, THANKS),
    "last reasoning": request(QUESTION, {**ANSWER, "reasoning": "Hmm."}, add_generation_prompt=False),
    "inline reasoning": request(QUESTION, say("assistant", "<think>\nHmm.\n</think>\n\nYes."), THANKS),
    "reasoned call": request(QUESTION, REASONED_CALL, ONE_CALL[2], tools=TOOLS),
    "thinking on": request(SYSTEM, QUESTION, variables={"enable_thinking": True, "reasoning_effort": "high"}),
    "thinking off": request(QUESTION, tools=TOOLS, variables={"enable_thinking": False, "thinking": False}),
    "documents": request(QUESTION, documents=[{"doc_id": 1, "title": "Café", "text": "It rains."}]),
    "own variables": request(
        SYSTEM, *ONE_CALL, variables={"functions": "[]", "datetime": "now", "builtin_tools": ["a"]}
    ),
}
