"""Seeded makers of random expressions, statements and white space, over the variables of snippets.py."""

from random import Random

# In a pattern, a capital letter after $ stands for a smaller expression of that type; $A is of any type.
LEAVES = {
    "S": ["s", "t", "e", "ws[3]", "d.a[2]", "t[1]"],
    "I": ["n", "z", "m", "yes", "d.b", "xs[2]"],
    "F": ["x", "d.a[0]", "(x / 25)", "(x * -1e17)"],
    "L": ["xs", "ws", "o", "d.a"],
    "O": ["d", "nil", "u", "ps", "ps[1]", "d.nope"],
}
PATTERNS = {
    "S": """$S + $S; $A ~ $A; $S * ($I % 3); $S[$I:]; $S[:$I]; $S[$I:$I:$I]; $S.strip($S); $S.lstrip(); $A | trim;
        $A | string; $A | upper; $A | title; $S.title(); $A | capitalize; $S.replace($S, $S); $A | replace($S, $A, $I);
        $L | join($S); $A | tojson; $A | tojson(indent=$I % 4, ensure_ascii=$I, sort_keys=$I); ($S ~ '') | reverse;
        '%s|%r' % ($A, $A); '%5d|%.2f' % ($I, $F); '{}:{!r}'.format($A, $A); $S.center($I % 19); $A | safe; $A | e;
        ($S ~ '') | indent($I % 3, $I, $I); $S if $A else $S; $S.partition($S)[$I % 3]; $S.removeprefix($S)""",
    "I": """$I + $I; $I - $I; $I * $I; $I // $I; $I % $I; -$I; $I | abs; $A | length; $A | int; $S.find($S, $I);
        $S.rfind($S); $S.count($S, $I, $I); $L.count($A); $A == $A; $A < $A; $I <= $F < $I; $S >= $S; $A in $L;
        $S in $S; $A not in $A; not $A; $A is string; $A is iterable; $A is sequence; $A is number; $A is defined;
        $I is odd; $S.startswith($S, $I); $S.endswith(($S, $S)); $I | round($I % 3 - 2)""",
    "F": "$F + $I; $F - $F; $F * $F; $I / $I; $F / $F; $F // $F; $F % $F; $I % $F; -$F; $F | round($I % 4); $A | float",
    "L": """[$A, $A]; $L + $L; $L * ($I % 3); $L[$I:$I]; $L[::$I]; $S.split(); $S.split($S, $I); $S.rsplit(none, $I);
        $S.rsplit($S); $S.splitlines($I); $A | list; $L | sort($I); $L | unique | list; $L | reverse | list;
        $A | select | list; $L | reject('eq', $A) | list; $L | map('string') | list; range($I % 5, $I % 9) | list""",
    "O": """$A[$A]; $L[$I]; $A.b; $A | first; $L | last; $L | max; $L | sum; $A or $A; $A and $A; $A if $A; ($A, $A);
        {$S: $A, $S: $A}; $A | default($A, $I); $A + $A; $A - $A; d.get($A, $A); $O | dictsort; $A | items | list""",
}


def expression(random: Random, kind: str = "A", depth: int = 3) -> str:
    if kind == "A" or random.random() < 0.02:
        kind = random.choice("SSIFLO")
    if depth == 0 or random.random() < 0.2:
        return random.choice(LEAVES[kind])
    first, *rest = random.choice(PATTERNS[kind].split(";")).strip().split("$")
    return "(" + first + "".join(expression(random, part[0], depth - 1) + part[1:] for part in rest) + ")"


def statements(random: Random, depth: int = 3) -> str:
    """Assigns and prints a few names in nested scopes. `n` and `z` are also variables of the context."""

    def statement() -> str:
        name, other = random.choices(["a", "b", "n", "z"], k=2)
        simple = [f"{{{{ {name} }}}},", f"{{% set {name} = {other} ~ {random.randrange(10)} %}}", "{{ f() if f }}"]
        if depth == 0 or random.random() < 0.55:
            return random.choice(simple)
        body, second = statements(random, depth - 1), statements(random, depth - 1)
        return random.choice(
            [
                f"{{% if {name} %}}{body}{{% endif %}}",
                f"{{% if {name} %}}{body}{{% elif {other} %}}{{% else %}}{second}{{% endif %}}",
                f"{{% for {name} in [0, 1] %}}{body}{{% endfor %}}",
                f"{{% for i in [0, 1] if {name} %}}{body}{{% else %}}{second}{{% endfor %}}",
                f"{{% with {name} = {other} %}}{body}{{% endwith %}}",
                f"{{% set {name} %}}{body}{{% endset %}}",
                f"{{% filter upper %}}{body}{{% endfilter %}}",
                f"{{% macro f({name}={random.randrange(10)}) %}}{body.replace('f() if f', '0')}{{% endmacro %}}",
            ]
        )

    return "".join(statement() for _ in range(random.randint(1, 4)))


def spaced_tags(random: Random) -> str:
    def tag(opener: str, inside: str, closer: str) -> str:
        closing_signs = ["", "", "-"] if opener == "{{" or inside == "raw" else ["", "", "-", "+"]
        return f"{opener}{random.choice(['', '', '-', '+'])} {inside} {random.choice(closing_signs)}{closer}"

    def text() -> str:
        return "".join(random.choices([" ", "\n", "\n", "\t", "\r\n", "a", "\u2003"], k=random.randrange(4)))

    def piece() -> str:
        raw = tag("{%", "raw", "%}") + text() + tag("{%", "endraw", "%}")
        return random.choice([tag("{{", "n", "}}"), tag("{%", "set a = 1", "%}"), tag("{#", "c", "#}"), raw]) + text()

    return text() + "".join(piece() for _ in range(random.randint(1, 4)))
