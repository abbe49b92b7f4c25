"""Each model's way of calling tools, and a real model's, as OpenAI's client sees them."""

import json
import re

import jsonschema
import openai
import pytest

from formats.samples import CALL, FORMATS, WRITE, record, says, template_with, tool
from server.scripts import asking, call, script, thinking

WEATHER = tool("get_weather", record(city={"type": "string", "description": "The city's name."}))
WEATHER["function"]["description"] = "Gets the current weather in a city."
GREEDY = {"model": "any", "temperature": 0, "max_tokens": 60}


def calls_of(message):
    return [(each.function.name, json.loads(each.function.arguments)) for each in message.tool_calls or []]


def streamed(client, **request):
    with client.chat.completions.stream(model="any", **request) as stream:
        return stream.get_final_completion().choices[0]


@pytest.mark.parametrize("name", FORMATS)
def test_a_call_is_read_and_its_follow_up_extends_the_prompt(own_scripted, name):
    signs, written = FORMATS[name]
    control = re.findall(r"<\|\w+\|>|<｜\w+(?:▁\w+)+｜>|｜DSML｜|\[[A-Z_]+\]", written)
    server = own_scripted(template=template_with(signs), control=control)
    client = server.openai()
    strict = tool("write", WRITE["function"]["parameters"], strict=True)
    for options in ({"tools": [strict], "tool_choice": "required"}, {"tools": [WRITE]}):
        choice = client.chat.completions.create(model="any", messages=asking(written), **options).choices[0]
        assert (choice.finish_reason, calls_of(choice.message)) == ("tool_calls", [CALL])
        assert not choice.message.content
    first = server.last_prompt()

    result = says("tool", script("Done."), tool_call_id=choice.message.tool_calls[0].id)
    messages = [*asking(written), choice.message, result]
    reply = client.chat.completions.create(model="any", messages=messages, tools=[WRITE])
    assert reply.choices[0].message.content == "Done."
    assert server.last_prompt().startswith(first + written)


def test_xml_parameters_are_typed_as_they_stream(own_scripted):
    signs, written = FORMATS["qwen-xml"]
    client = own_scripted(template=template_with(signs + "<think>")).openai()
    strict = tool("write", WRITE["function"]["parameters"], strict=True)
    choice = streamed(client, messages=asking(f"{thinking('Hm.')}Twice.\n\n{written}\n{written}"), tools=[strict])
    assert (choice.message.reasoning_content, choice.message.content) == ("Hm.", "Twice.")
    assert calls_of(choice.message) == [CALL, CALL]


def test_a_tool_choice_of_none_gives_no_call(scripted):
    request = {"model": "any", "messages": asking("So: " + call("write")), "tools": [WRITE], "tool_choice": "none"}
    message = scripted.openai().chat.completions.create(**request).choices[0].message
    assert message.content.startswith("So: ") and "write" not in message.content and not message.tool_calls


def test_a_schema_that_cannot_be_enforced_is_refused_with_the_cause(scripted):
    schema = record(names={"type": "array", "uniqueItems": True})
    wanted = {"type": "json_schema", "json_schema": {"name": "names", "schema": schema}}
    with pytest.raises(openai.BadRequestError, match="`uniqueItems` at #/properties/names"):
        scripted.openai().chat.completions.create(model="any", messages=asking(), response_format=wanted)


@pytest.mark.parametrize(("template", "reason"), [(None, "no chat template"), ("{% if %}", "cannot be read at line 1")])
def test_without_a_usable_template_chat_says_why_and_completions_work(own_scripted, template, reason):
    client = own_scripted(template=template).openai()
    assert client.completions.create(model="any", prompt=script("Hello.")).choices[0].text == "Hello."
    with pytest.raises(openai.BadRequestError, match=reason):
        client.chat.completions.create(model="any", messages=asking())


def test_granite_calls_a_tool_and_answers_from_its_result(granite):
    create = granite.openai().chat.completions.create
    messages = [says("user", "What is the weather in Paris right now?")]
    first = create(messages=messages, tools=[WEATHER], **GREEDY)
    message = first.choices[0].message
    assert calls_of(message) == [("get_weather", {"city": "Paris"})], message

    messages += [message, says("tool", '{"celsius": 17, "sky": "cloudy"}', tool_call_id=message.tool_calls[0].id)]
    second = create(messages=messages, tools=[WEATHER], **GREEDY)
    assert "17" in second.choices[0].message.content
    assert second.usage.prompt_tokens_details.cached_tokens >= first.usage.prompt_tokens // 64 * 64


def test_granite_is_made_to_call_a_tool(granite):
    create = granite.openai().chat.completions.create
    chosen = {"type": "function", "function": {"name": "get_weather"}}
    reply = create(messages=[says("user", "Say hello to Oslo.")], tools=[WEATHER], tool_choice=chosen, **GREEDY)
    ((name, arguments),) = calls_of(reply.choices[0].message)
    assert name == "get_weather"
    jsonschema.validate(arguments, WEATHER["function"]["parameters"])


def test_granite_keeps_to_a_schema(granite):
    schema = record(capital={"type": "string", "maxLength": 20}, continent={"enum": ["Asia", "Europe"]})
    wanted = {"type": "json_schema", "json_schema": {"name": "country", "schema": schema, "strict": True}}
    messages = [says("user", "Tell me about Japan.")]
    reply = granite.openai().chat.completions.create(messages=messages, response_format=wanted, **GREEDY)
    assert json.loads(reply.choices[0].message.content) == {"capital": "Tokyo", "continent": "Asia"}
