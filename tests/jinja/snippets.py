"""Small templates that cover the language, one a line. Jinja2 supplies the answers, failures included."""

# ruff: noqa: E501

VARIABLES = {
    "s": " Hé, wörld-ß 🙂\n",
    "t": "a,b,,c",
    "e": "",
    "n": 7,
    "z": 0,
    "m": -3,
    "x": 2.5,
    "yes": True,
    "nil": None,
    "xs": [3, 1, 2],
    "ws": ["b", "A", "a", "É"],
    "o": [],
    "d": {"b": 1, "a": [1.0, None, "it's"], "items": "shadowed", "pop": 2, "C": {"k": True}},
    "ps": [{"name": "b", "age": 3}, {"name": "A", "age": 3, "x": {"y": 1}}, {"name": "c", "age": 1}],
}

# Each is printed within a list, which shows its repr and so its type.
EXPRESSIONS = r"""
1, 1_000, 0x1F, 0o17, 0b11, 1.5, 1e3, 1_0.0_1E-2, true, False, none, None, 'a' "b", (), (1,), [1,], {1: 2,}
0.1 + 0.2, 1e15, 1e16, 1e-4, 1e-5, 123456789012345678.0, -0.0, 5e-324, 1.7976931348623157e308, x * 1e308, 100.0
'\n\t\\\'\"\a\b\f\v\0\101\x41\u00e9\U0001F642\q', "it's", 'say "a"', '\'"', '\x7f\x80\xa0\xad\u200b\ue000\U000e0001'
'\x4'
n / 2, n // 2, m // 2, m % 2, n % m, x // m, x % m, -x % 1, n ** 2, n ** m, 2 ** 3 ** 2, -n ** 2, n ** 40, yes + yes
n / z
x % z
z ** m
n + t
-t
+yes, -yes, - - n, 1 + 2 * 3 - 4, n ~ x ~ nil ~ u ~ xs ~ yes, 1 ~ 2 * 3, -n | abs, t * 2, 2 * xs, t * m, xs + ws
xs + (1,)
1 < n < 10, 1 < n > 10, n == 7.0, yes == 1, xs == [3, 1, 2], xs == (3, 1, 2), d == d.copy(), u == v, u != nil
t < s, xs < [3, 2], (1, 2) <= (1,), 2 ** 53 + n == 2.0 ** 53 + n, {'a': 1, 'b': 2} == {'b': 2, 'a': 1}
n < t
nil < nil
'b' in t, e in t, 1 in xs, 'a' in d, 1 in u, 4 not in xs, not 4 in xs, u in xs, u in d, 1 in d.values()
1 in t
xs in d
1 in nil
z or e, n and t, o or nil, u or 1, u and 1, not o, not d, 1 if z, 1 if z else 2 if n else 3, 1 if n if z else 4
u, d.nope, xs[9], xs.nope, nil.nope, nil[0], n[0], d[xs], xs['a'], xs[x], t.nope, u | string, u | length, u | list
u.a
u[0]
u + 1
u < 1
u()
u | int
u | tojson
d.a.0, d.a.2.0, d['items'], d.get('items'), d.pop, d['pop'], d.update, xs.append, d.__class__, xs[-1], xs[yes]
xs.append(1)
d.update({})
s[2], s[-2], s[2:], s[:-2], s[::-1], s[1:12:3], s[12:1:-2], s[99:], s[-99:3], s[5:2], xs[::-1], xs[nil:2], (1, 2)[1:]
xs[::z]
d[1:]
xs[u:]
d.keys(), d.values(), d.items(), d.keys() | length, d.keys()[0], d.get('q'), d.get('q', 1), d.keys() == d.keys()
{1: 'a', 1.0: 'b', true: 'c', (1, 2): 'd', none: 'e'}, dict(a=1), dict(d, b=2), dict([(1, 2), 'ab']), dict(**d)
{xs: 1}
dict(range(20) | batch(2)), dict(range(20) | batch(2))[18.0], dict(range(20) | batch(2))[19]
xs.index(2), xs.count(1), (1, 1).count(1), xs.copy(), xs.index(1, -2)
xs.index(9)
range(3) | list, range(1, n, 2) | list, range(n, z, m) | list, range(m) | list, range(9)[2:5] | list, 2 in range(3)
range(100001)
range(x)
s.strip(), s.lstrip(), s.rstrip(), s.strip(' \n🙂H'), '\x1c\x85\u3000a\u200b'.strip(), s | trim, t | trim('ac'), nil | trim
s.split(), t.split(','), t.split(',', 1), t.rsplit(',', 1), s.split(none, 1), s.rsplit(none, 1), e.split(), e.split(',')
'aaa'.rsplit('aa'), 'aaa'.split('aa'), t.split(sep=',', maxsplit=0), t.partition(','), t.rpartition(','), t.rpartition('x')
t.split('')
'a\r\nb\rc\x0bd\u2028\n'.splitlines(), 'a\r\nb\n\nc'.splitlines(true), e.splitlines()
s.upper(), s.lower(), s.title(), s.capitalize(), s | title, "it's o'x (y" | title, 'ΟΔΟΣ Σ ΑΣ.Α İ'.lower(), 'ǆa ﬁn ßa'.title()
t.islower(), 'A1'.isupper(), '12'.isdigit(), e.isdigit(), ' \n'.isspace(), 'é'.isalpha(), 'é2'.isalnum(), t is lower
s.find('ö'), s.rfind('l'), s.find('q'), s.find('l', 9), s.find('', 99), s.index('🙂', -3), t.count(','), s.count('')
t.index('q')
t.startswith('a,'), t.startswith(('x', 'a')), t.endswith('c'), t.startswith('b', 2), t.endswith('b', 0, 3)
t.startswith(['a'])
t.replace(',', ';'), t.replace(',', '', 2), s.replace('', '|'), n | replace(7, 8), t.removeprefix('a'), t.removesuffix('q')
', '.join(ws), '-'.join(t), '-'.join(d), xs | join, xs | join(', '), ps | join('/', attribute='name'), u | join
', '.join(xs)
t.center(9, 'é'), 'ab'.center(5), t.ljust(8), t.rjust(8, '.'), '-7'.zfill(4), n | center(4)
'%s %r %d %5.2f|%-4d|%04d %+d %x %#X %e %g %.2s %.3d %%' % (t, t, x, x, n, m, n, 255, 255, x, 1e-7, s, n)
'%s' % xs, '%(b)s' % d, '%s-%s' | format(1, nil), '%(a)05.1f' | format(a=x), 'a' % xs, '%s' % u
'%s %s' % (1,)
'a' % 1
'%d' % t
'{} {!r} {{}}'.format(t, t), '{1}{0}{k}'.format(1, 2, k=xs), '{0[a][2]} {0.b}'.format(d), '{}'.format(nil)
'{:>5}|{:é^6}|{:<3}|{:05}|{:+.2f}|{:,}|{:#x}|{:.1%}|{:.3}|{:.2}'.format('a', 'abc', n, m, x, n ** 9, 255, x, 2.0, t)
'{} {}'.format(1)
d | tojson, s | tojson, '\x00\x1f\x7f"\\/\b\f' | tojson, (1, nil) | tojson, {1: 2, nil: 3, x: 4, false: 5} | tojson
d | tojson(indent=2), [[], {}, [[]]] | tojson(indent=0), xs | tojson(indent='\t'), d | tojson(sort_keys=true)
s | tojson(ensure_ascii=true), s | tojson(2), d | tojson(separators=(',', ':')), [x * 1e308, 1e22] | tojson
d.keys() | tojson
xs | map('string') | tojson
u | default('a'), nil | default('a'), e | d('a', true), u | default, z | default(1, boolean=true)
'12' | int, ' -1_2 ' | int, '2.9' | int, t | int, t | int(5), x | int, nil | int, 'ff' | int(base=16), '0b11' | int(0, 0)
'1e3' | float, t | float, n | float, '.5' | float, xs | float(1), m | abs, ['-inf', 'nan', '1e999'] | map('float') | list
x | round, 3.5 | round, 2.675 | round(2), n | round, 25 | round(-1), x | round(0, 'ceil'), 2.59 | round(1, 'floor')
s | length, d | count, xs | first, xs | last, s | first, s | last, d | first, d | last, o | first, o | last, s | list
n | length
xs | select | length
xs | select | last
xs | reverse | list, s | reverse, d | reverse | list, xs | select | reverse, 1 if o | select else 2
xs | sort, ws | sort, ws | sort(true), ws | sort(case_sensitive=true), ps | sort(attribute='age,name'), d | sort
[1, 'a'] | sort
d | dictsort, d | dictsort(true), {'a': 2, 'b': 1} | dictsort(by='value'), d | dictsort(reverse=true), d | items | list
xs | items | list
xs | min, ws | max, ps | max(attribute='age'), o | min, xs | sum, ps | sum('age', 0.5), [xs, o] | sum(start=[])
ws | unique | list, ws | unique(true) | list, ps | unique(attribute='age') | list, xs | batch(2, 0) | list
ws | map('upper') | list, ws | map('replace', 'a', 'z') | list, ps | map(attribute='x.y', default=0) | list, nil | map('x') | list
xs | select('odd') | list, xs | reject('>', 1) | list, [0, 1, e] | select | list, xs | select('in', [1, 2]) | list
ps | selectattr('x') | list, ps | rejectattr('age', 'equalto', 3) | list, ps | selectattr('x', 'defined') | first
[ps[1], ps[0]] | selectattr('x.y') | first
ps | selectattr('x.y') | list
'a\n\nb\n' | indent, 'a\nb' | indent(2, true), 'a\n\nb' | indent('> ', blank=true), e | indent(first=true)
n | indent
(t * 9) | truncate(9), 'foo bar baz qux' | truncate(9), 'foo bar baz qux' | truncate(9, true, '…', 0), s | wordcount
'<a>' | e, '<' | safe + '<&"\'', '<' + '>' | safe, '<' | safe ~ '<', '<' | e | e, '<' | e | forceescape, t | safe is escaped
(t | safe).split(','), (t | safe)[1:], (t | safe).replace(',', '<'), ('<' | safe).join(['>', 1]), '%s' | safe % '<', t | safe | upper
d | attr('b'), (d | attr('keys'))() | list, namespace(a=1) | attr('a'), namespace(d).b, namespace(a=1)['a'], namespace(a=t)
namespace(_a=1)
u is defined, u is undefined, nil is none, yes is boolean, yes is integer, yes is number, x is float, 1 is true, z is false
t is sequence, d is sequence, u is sequence, d.keys() is sequence, n is iterable, u is iterable, xs | select is iterable
d is mapping, t is string, range is callable, t is callable, n is odd, n is not even, n is divisibleby 7, n is eq(7)
nil is sameas none, z is sameas false, xs is sameas xs, 1 is in xs, 'trim' is filter, 'trim' is test, n is lt 9 and yes
n | nope
n is nope
1 if yes else n | nope
t | trim(1, 2)
t | indent(wide=2)
t.split(*[','], **{'maxsplit': 1})
strftime_now('%Y') | length, strftime_now('%f') | length, strftime_now('%%z %z%Z|'), strftime_now('')
n()
"""

TEMPLATES = [
    *r"""
{% set a = 1 %}{% for i in xs %}{{ a }}{% set a = a + i %}{{ a }}{% endfor %}{{ a }}{{ i }}
{% for i in xs %}{% if loop.first %}{% set a = 1 %}{% endif %}[{{ a }}]{% endfor %}
{% if z %}{% set n = 1 %}{% endif %}{{ n }}{% if n %}{% set b = 2 %}{% endif %}{{ b }}
{% for i in xs %}[{{ n }}]{% endfor %}{% set n = 1 %}{{ n }}
{% macro f() %}[{{ n }}]{% endmacro %}{{ f() }}{% set n = 1 %}{{ f() }}{% for n in xs %}{{ f() }}{% endfor %}
{% set a, (b, c) = 1, 'xy' %}{{ a, b, c }}{% set a, b = b, a %}{{ a, b }}
{% set a, b = xs %}
{% set ns = namespace(a=0) %}{% for i in xs %}{% set ns.a = ns.a + i %}{% endfor %}{{ ns.a }}{{ ns.b }}
{% set ns = namespace() %}{% set ns.a, ns.b = 1, ns %}{% set ns.c %}x{% endset %}{{ ns }}
{% set d.a = 1 %}
{% set a = t + 'x' + 'y' %}{% set b = a + '1' %}{% set c = a + '2' %}{{ a }} {{ b }} {{ c }} {{ b + b }} {{ b[:3] + c }}
{% set a | upper | trim %} {{ t }}{% set n = 1 %}{% endset %}{{ a }}{{ n }}{% filter replace('a', n) %}aa{% endfilter %}
{% with a = 1, n = n + 1, b = n %}{{ a, n, b }}{% set c = 1 %}{% endwith %}{{ a, n, c }}
{% generation %}{{ n }}{% set q = 1 %}{% endgeneration %}[{{ q }}]
{% for i in xs %}{{ loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first, loop.last, loop.length }}{% endfor %}
{% for i in xs %}{{ loop.previtem, loop.nextitem, loop.cycle('a', 'b'), loop.changed(i < 3), loop | length }}{{ loop }}{% endfor %}
{% for k, v in d.items() if v is not string %}{{ k }}{{ loop.index }}/{{ loop.length }}{% else %}none{% endfor %}
{% set ns = namespace(on=true) %}{% for i in xs if ns.on %}{{ i }}{% set ns.on = false %}{% endfor %}
{% for i in xs %}{% for j in xs if j > loop.index %}{{ loop.index }}{% endfor %}{{ loop.index }};{% endfor %}
{% for i in u %}a{% else %}b{% endfor %}{% for c in s %}{{ c }}.{% endfor %}{% for k in d: %}{{ k }}{% endfor %}
{% for i in nil %}{% endfor %}
{% for i in range(9) %}{% if i is odd %}{% continue %}{% elif i > 5 %}{% break %}{% endif %}{{ i }}{% endfor %}
{% for i in xs %}{% break %}{% else %}else{% endfor %}{% for i in xs %}{% for j in o %}{% else %}{% break %}{% endfor %}{{ i }}{% endfor %}
{% for i in [1, [2, [3]], 4] recursive %}{% if i is iterable %}({{ loop(i) }}){% else %}{{ i }}@{{ loop.depth }}{% endif %}{% endfor %}
{% set g = xs | select %}{{ g | first }}{{ g | list }}{{ g | list }}
{% macro f(a, b=a ~ 1, c=n) %}{{ a, b, c }}{% endmacro %}{{ f() }}{{ f(1, c=2) }}{{ f(b=1) }}{{ f(1, u) }}{{ f }}
{% macro f(a) %}{{ a, varargs, kwargs }}{% endmacro %}{{ f(1, 2, b=3) }}{{ f(1, a=2) }}{{ f(*xs, **ps[0]) }}
{% macro f(a) %}{% endmacro %}{{ f(1, 2) }}
{% macro f(a) %}{% endmacro %}{{ f(b=2) }}
{% macro f(k) %}{{ k }}{{ g(k - 1) if k }}{% endmacro %}{% macro g(k) %}{{ f(k) | trim }}{% endmacro %}{{ f(50) }}
{% macro f(a) %}<{{ caller(a + 1) }}>{% endmacro %}{% for i in xs %}{% call(b) f(i) %}{{ b }}{{ loop.index }}{% endcall %}{% endfor %}
{% macro f() %}{% endmacro %}{% call f() %}{% endcall %}
{% macro f(a) %}{% macro g() %}{{ a }}{% endmacro %}{{ g() }}{% endmacro %}{{ f(1) }}{{ f(2) }}
{% set c = cycler(1, 2) %}{% set j = joiner('|') %}{% for i in xs %}{{ j() }}{{ c.next() }}{{ c.current }}{% endfor %}
{% if z %}{{ n | nope }}{% endif %}{{ {'a': {'b': 1}}}}{{ '}}' }}{% set é = '%}' %}{{ é }} { } {a} #}
{% raw %}{{ a }}{% if %}{% endraw %} {%- raw -%} b {%- endraw -%} c{# {{ #}{#-#} d{#- e -#} f
{% if n %}
{% if n %}{% endfor %}
{% break %}
{% for i in xs %}{% macro f() %}{% break %}{% endmacro %}{% endfor %}
{% include 'other' %}
{% set 1 = 2 %}
{% macro f(a=1, b) %}{% endmacro %}
{% macro f(a, a) %}{% endmacro %}
{{ dict(a=1, a=2) }}
{{ dict(a=1, 2) }}
{{ }}
{{ n n }}
{{ (n }}
{{ 'a }}
{{ n ? 1 }}
{{ n
{# n
{% raw %}a
""".strip().split("\n"),
    "a\n  {% if n %}\n  b\n\t{% endif %}\nc\n\n",
    "a {% if n %} \n{{ n }}\n  {{ n }}\n  {%+ endif +%}\n  {# c #}\nd",
    "a\r\n{% if n %}\r\nb\r{{ 'c\r\nd\\\ne' }}{% endif %}\r\n",
    "a \n\u00a0{{- n -}}\u3000\n b {{+ n }}\n {% raw %}\n a\n {% endraw %}\n b",
    *("{{ [" + line + "] }}" for line in EXPRESSIONS.strip().split("\n")),
]
