"""The language, against Jinja2 as transformers sets it up. Where that raises, Sluice must fail too."""

import unicodedata
from random import Random

import pytest

from jinja import random_templates, snippets
from jinja.conversations import THANKS, request

REQUEST = request(THANKS, variables=snippets.VARIABLES)


def disagreements(probe, reference, sources):
    """The templates on which the two differ, and the share of all that rendered."""
    answers = probe([{"source": source, "request": REQUEST} for source in sources])
    expected = [reference(source, REQUEST) for source in sources]
    rows = zip(sources, expected, answers, strict=True)
    return [row for row in rows if row[1] != row[2].get("text")], 1 - expected.count(None) / len(sources)


def test_snippets_render_as_in_jinja2(probe, reference):
    different, rendered = disagreements(probe, reference, snippets.TEMPLATES)
    assert different == []
    assert rendered > 0.55


@pytest.mark.parametrize(
    ("make", "count"),
    [
        pytest.param(lambda random: "{{ [" + random_templates.expression(random) + "] }}", 1500, id="expressions"),
        pytest.param(random_templates.statements, 500, id="scopes"),
        pytest.param(random_templates.spaced_tags, 1000, id="white space"),
    ],
)
def test_random_templates_render_as_in_jinja2(probe, reference, make, count):
    random = Random(1)
    different, rendered = disagreements(probe, reference, [make(random) for _ in range(count)])
    assert different == []
    assert rendered > 0.6


@pytest.mark.parametrize("use", ["[c]", "c | tojson(true)", "c.upper()", "c.lower()", "c.title()", "c.strip()"])
def test_characters_are_treated_as_in_python(render, reference, use):
    # Only those of Unicode 3.2, which every version of Python and of utf8proc knows.
    codes = [*range(0x3400), *range(0xF900, 0x10500), *range(0xE0000, 0xE0080)]
    text = "".join(chr(code) for code in codes if unicodedata.ucd_3_2_0.category(chr(code)) != "Cn")
    source, asked = "{% for c in text %}{{ " + use + " }}||{% endfor %}", request(THANKS, variables={"text": text})
    assert render(source, asked)["text"].split("||") == reference(source, asked).split("||")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("a\r\n\n{{ n +\n }}", "line 4: an expression is expected, not '}}'"),
        ("{% if n %}\n{% for i in xs %}\n{% endif %}", "line 3: the tag 'endif' is out of place"),
        ("{#\n#}\n{{ 'a\n' ~ d.nope.deeper }}", "line 4: 'nope' is undefined"),
        ("{% macro f() %}\n\n{{ 1 + t }}{% endmacro %}\n{{ f() }}", "line 3: + does not apply to the types"),
        ("{% macro f() %}{% endmacro %}\n{{ f() + 1 }}", "line 2: + does not apply to the types"),
        ("\n{% for i in n %}\n{% endfor %}", "line 2: a value of type int is not iterable"),
        ("\n\n{{ xs.append(1) }}", "line 3: 'append' would change a list"),
        ("\n{{ n | nope }}", "line 2: there is no filter named 'nope'"),
    ],
)
def test_an_error_gives_its_line_and_cause(render, source, message):
    assert message in render(source, REQUEST)["error"]
