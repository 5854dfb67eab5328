"""The quick sandbox renders what Jinja's own does, and refuses what it refuses."""

import pytest
from jinja2.exceptions import SecurityError, UndefinedError
from jinja2.ext import loopcontrols
from jinja2.sandbox import ImmutableSandboxedEnvironment

from toolwire.models.prompt.sandbox import Sandbox

SEARCH = (
    "{% set ns = namespace(found=false, at=0) %}{% for n in numbers %}BODY{% endfor %}{{ ns.at }}"
)
FIND = "{% set ns.at = n %}{% set ns.found = n == 2 %}"
SEARCHES = [
    SEARCH.replace("BODY", f"{{% if not ns.found %}}{FIND}{{% endif %}}"),
    SEARCH.replace("BODY", f"{{% if ns.found %}}{{% elif n %}}{FIND}{{% endif %}}"),
]


@pytest.mark.parametrize(
    "source",
    [
        *SEARCHES,
        SEARCH.replace("BODY", f"{{% if not ns.found %}}{FIND}{{% else %}}late{{% endif %}}"),
        SEARCH.replace("BODY", f"{{% if not ns.found %}}{FIND}{{% endif %}}{{{{ n }}}}"),
        "{% for m in rows %}{% if m.on %}{{ m['items'] }}{% endif %}{% endfor %}",
        "{% for a, m in [(1, rows[0]), (2, rows[1])] %}{% if m.on %}{{ a }}{% endif %}{% endfor %}",
        "{% for n in numbers %}{% if loop.last %}{{ n }}{% endif %}{% endfor %}",
        "{% for n in numbers %}{% if rows.absent %}{% endif %}{% else %}none{% endfor %}",
        "{% set ns = namespace({'a': 1}, b=2) %}{{ ns }}{{ ns['a'] }}{{ ns.c is defined }}",
        "{% macro m(a, b=2) %}{{ a }}{{ b }}{% endmacro %}{% for n in [1] %}{{m(n)}}{% endfor %}",
        "{{ rows[1].items() | list }}{{ rows[0].absent is defined }}{{ '{}'.format(1).upper() }}",
        "{% set held = rows[1] %}{{ held.on and {'a': {'b': rows[0].on}}.a.b }}{{ held.on }}",
        "{{ {'index': 7}.index }}{{ 'ab'.index('b') }}{{ namespace(last=1).last }}{{ rows.first }}",
        "{% for m in rows if m.on %}{{ loop.index }}{{ loop.first }}{{ loop.length }}{% endfor %}",
        "{% macro m(a=rows[1].on) %}{{ a }}{% endmacro %}{{ m() }}{{ m(a=rows[0].on) }}",
    ],
)
def test_the_text_is_the_same(source):
    given = {"numbers": range(5), "rows": [{"on": False}, {"on": True, "items": 3}]}
    original = ImmutableSandboxedEnvironment(extensions=[loopcontrols]).from_string(source)
    assert Sandbox(extensions=[loopcontrols]).load(source).render(given) == original.render(given)


@pytest.mark.parametrize("source", SEARCHES)
def test_a_search_ends_when_it_has_found(source):
    numbers = iter(range(100))
    assert Sandbox(extensions=[loopcontrols]).load(source).render(numbers=numbers) == "2"
    assert next(numbers) == 4


@pytest.mark.parametrize(
    "expression",
    [
        "row.update(a=2)",
        "row['pop']('a')",
        "row.list.append(1)",
        "row.__class__.mro()",
        "''.__class__.mro()",
        "'{0.__class__.__name__}'.format(row)",
        "namespace().__init__.__globals__",
        "namespace().__dict__.keys()",
    ],
)
def test_a_template_can_neither_change_its_input_nor_reach_python(expression):
    with pytest.raises((SecurityError, UndefinedError), match=r"unsafe|no attribute '__"):
        Sandbox().load(f"{{{{ {expression} }}}}").render(row={"a": 1, "list": []})
