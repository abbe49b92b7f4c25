"""A template that would run or grow without end is stopped by a limit that the error names."""

import pytest

from jinja.conversations import THANKS, request, say

ASKED = request(THANKS)


def repeated(times, statement, start="''", end=""):
    loop = f"{{% for i in range({times}) %}}{statement}{{% endfor %}}"
    return f"{{% set ns = namespace(a={start}, b={start}) %}}{loop}{end}"


def for_ever(expression, start="''"):
    return repeated(99999, "{% for j in range(99999) %}{% set r = " + expression + " %}{% endfor %}", start)


def doubled(end):
    """Two equal lists of 2**100 leaves, in little memory."""
    return repeated(100, "{% set ns.a, ns.b = (ns.a, ns.a), (ns.b, ns.b) %}", end=end)


STEPS, MEMORY, RECURSION, VALUE_DEPTH = " steps", "64 MiB", "1500 levels", "256 levels"
MEGABYTE = "'é' * 500000"
RUNAWAYS = {
    "empty loops": (repeated(99999, "{% for j in range(99999) %}{% endfor %}"), STEPS),
    "branching macro": ("{% macro f(k) %}{{ f(k - 1) ~ f(k - 1) if k }}{% endmacro %}{{ f(99) }}", STEPS),
    "searching": (for_ever("(ns.a[:9999] ~ 'x') in ns.b", MEGABYTE), STEPS),
    "searching backwards": (for_ever("ns.b.rfind('x' ~ ns.a[:99999])", MEGABYTE), STEPS),
    "counting characters": (for_ever("ns.a | length", MEGABYTE), STEPS),
    "changing case": (for_ever("ns.a | upper", MEGABYTE), STEPS),
    "comparing strings": (for_ever("ns.a == ns.b", MEGABYTE), STEPS),
    "sorting": (for_ever("ns.a | sort", "range(50000)"), STEPS),
    "comparing shared lists": (doubled("{{ ns.a == ns.b }}"), STEPS),
    "hashing shared lists": (doubled("{{ {ns.a: 1} }}"), STEPS),
    "printing shared lists": (doubled("{{ ns.a | tojson }}"), STEPS),
    "output": (repeated(99999, "{{ ns.a }}", MEGABYTE), MEMORY),
    "doubling a string": (repeated(99, "{% set ns.a = ns.a ~ ns.a %}", "'a'"), MEMORY),
    "doubling a list": (repeated(99, "{% set ns.a = ns.a + ns.a %}", "[1]"), MEMORY),
    "many strings": (repeated(999, "{% set ns.b = [ns.b, ns.a[1:], ns.a[2:]] %}", "'a' * 999999"), MEMORY),
    "many namespaces": (for_ever("namespace(a=1)"), MEMORY),
    "repeating": ("{{ 'ab' * 10 ** 30 }}", MEMORY),
    "repeating a list": ("{{ [1] * 10 ** 30 }}", MEMORY),
    "padding": ("{{ '%99999999999999s' % 1 }}", MEMORY),
    "indenting": ("{{ [1] | tojson(indent=10 ** 12) }}", MEMORY),
    "replacing": ("{% set a = 'a' * 99999 %}{{ a.replace('', a) }}", MEMORY),
    "filling a batch": ("{{ [1] | batch(10 ** 12, 0) | list }}", MEMORY),
    "macro": ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", RECURSION),
    "default argument": ("{% macro f(a=f()) %}{% endmacro %}{{ f() }}", RECURSION),
    "call block": ("{% macro f() %}{% call f() %}{% endcall %}{{ caller }}{% endmacro %}{{ f() }}", RECURSION),
    "recursive loop": ("{% for i in [1] recursive %}{{ loop([1]) }}{% endfor %}", RECURSION),
    "printing a chain": (repeated(9999, "{% set ns.a = namespace(a=ns.a) %}", end="{{ ns }}"), RECURSION),
    "nested lists": (repeated(999, "{% set ns.a = [ns.a] %}"), VALUE_DEPTH),
    "nested dicts": (repeated(999, "{% set ns.a = {1: ns.a} %}"), VALUE_DEPTH),
    "nested generators": (repeated(999, "{% set ns.a = ns.a | select %}"), VALUE_DEPTH),
    "nested methods": (repeated(999, "{% set ns.a = [ns.a].count %}"), VALUE_DEPTH),
    "range": ("{{ range(10 ** 30) }}", "100000 numbers"),
    "power": ("{{ 9 ** (9 ** 9) }}", "126 bits"),
    "precision": ("{{ '%.999999999f' % 1 }}", "100 digits"),
    "time": ("{{ strftime_now('%999999999Y') }}", "4096 bytes"),
    "brackets": ("{{ " + "(" * 9999 + "1" + ")" * 9999 + " }}", "100 levels"),
    "signs": ("{{ " + "-" * 9999 + "1 }}", "100 levels"),
    "negations": ("{{ " + "not " * 9999 + "1 }}", "100 levels"),
    "blocks": ("{% if 1 %}" * 9999, "100 levels"),
    "chain": ("{{ 1" + " + 1" * 9999 + " }}", "256 operations"),
    "lexemes": ("{{ 1 }}" * 40_000, "100000 words"),
    "source": ("a" * (2**20 + 1), "1 MiB"),
}


@pytest.mark.parametrize("name", RUNAWAYS)
def test_a_runaway_template_meets_its_limit(render, name):
    source, limit = RUNAWAYS[name]
    error = render(source, ASKED)["error"]
    assert "limit of" in error
    assert limit in error


def test_runaways_need_little_memory_and_stack(probe, build_dir):
    if "SLUICE_SANITIZE:STRING=\n" not in (build_dir / "CMakeCache.txt").read_text():
        pytest.skip("a sanitizer multiplies the memory and stack that a program needs")
    jobs = [{"source": source, "request": ASKED} for source, _ in RUNAWAYS.values()]
    answers = probe(jobs, prefix=["prlimit", f"--data={192 << 20}", f"--stack={2 << 20}"])
    assert all("limit of" in answer["error"] for answer in answers)


@pytest.mark.parametrize(
    "source",
    [
        pytest.param(repeated(50_000, "{% set ns.a = namespace(a=ns.a) %}"), id="a long chain of namespaces"),
        pytest.param(repeated(9, "{% set ns.a = [ns, loop, loop.changed(loop)] %}"), id="cycles"),
        pytest.param(repeated(999, "{% set ns.b = ns.a[1:] %}", "'a' * 99999"), id="more than the limit in turn"),
        pytest.param(repeated(99_999, "{% set ns.a = ns.a + 'ten bytes.' %}"), id="a string grown by adding"),
    ],
)
def test_heavy_but_bounded_work_finishes(render, source):
    assert render(source, ASKED) == {"text": ""}


def test_a_loop_or_macro_that_outlives_its_block_is_harmless(render):
    source = """{% set ns = namespace() %}
        {%- macro keep(a) %}{% macro inner() %}{{ a }}{% endmacro %}{% set ns.macro = inner %}{% endmacro %}
        {%- macro walk() %}{% for i in [1, 2] if i recursive %}{% set ns.loop = loop %}{% break %}{% endfor %}
        {%- endmacro %}
        {{- keep(5) }}{{ walk() }}{{ ns.macro() }}{{ ns.loop.index }}{{ ns.loop.nextitem }}"""
    assert render(source, ASKED) == {"text": "51"}
    assert "only a running loop" in render(source + "{{ ns.loop([1]) }}", ASKED)["error"]


def test_a_generator_that_reads_itself_fails(render):
    source = "{% set ns = namespace() %}{% set ns.a = [ns] | map(attribute='a') | map('list') %}{{ ns.a | list }}"
    assert "reads from itself" in render(source, ASKED)["error"]


def test_the_limits_grow_with_the_request(render):
    source = "{% set a = messages[0].content | tojson %}{{ (a * 6) | length }}"
    assert render(source, request(say("user", "a" * 12_000_000))) == {"text": str(6 * 12_000_002)}
