"""Chat templates in syntaxes that no vendor uses."""

import json
import re
import string

from hypothesis import strategies as st

END = "<|turn_over|>"
_PYTHON_TYPE = "('str' if v is string else 'bool' if v is boolean else 'int' if v is integer else 'float' if v is number else 'dict' if v is mapping else 'list')"  # noqa: E501
_SLOTS = {
    "NAME": "c.function.name",
    "ID": "c.id",
    "INDEX": "loop.index0",
    "NUMBER": "loop.index",
    "JSON": "c.function.arguments | tojson",
    "PRETTY": "c.function.arguments | tojson(indent=2)",
    "KEY": "k",
    "VALUE": "(v if v is string else v | tojson)",
    "QUOTED": "v | tojson",
    "ESCAPED": "(v if v is string else v | tojson) | e",
    "TYPE": _PYTHON_TYPE,
}


def template(
    call,
    argument="",
    between="",
    section=("", ""),
    separator="",
    reasoning=("<think>", "</think>"),
    answer=("", ""),
    opens_reasoning=False,
    end=END,
    call_end=None,
):
    """`call` and `argument` are text with the slots above. ARGUMENTS stands for all arguments."""
    arguments = _loop("k, v in c.function.arguments.items()", _jinja(argument), between)
    calls = _loop(
        "c in m.tool_calls", arguments.join(map(_jinja, call.split("ARGUMENTS"))), separator
    )
    thought = _around(reasoning, "{{ m.reasoning_content }}") if reasoning else ""
    return (
        "{% if tools %}<|speaker|>system\n{{ tools | tojson }}" + _text(end) + "{% endif %}"
        "{% for m in messages %}<|speaker|>{{ m.role + '\\n' }}{% if m.role == 'assistant' %}"
        f"{{% if m.reasoning_content %}}{thought}{{% endif %}}"
        f"{{% if m.content %}}{_around(answer, '{{ m.content }}')}{{% endif %}}"
        f"{{% if m.tool_calls %}}{_around(section, calls)}{{% endif %}}"
        "{% else %}{{ m.content }}{% endif %}"
        f"{{% if m.tool_calls %}}{_text(call_end or end)}{{% else %}}{_text(end)}{{% endif %}}"
        "{% endfor %}{% if add_generation_prompt %}<|speaker|>{{ 'assistant\\n' }}"
        f"{_text(reasoning[0]) if opens_reasoning and reasoning else ''}{{% endif %}}"
    )


def _text(text):
    return f"{{{{ {json.dumps(text, ensure_ascii=False)} }}}}" if text else ""


def _around(pair, inner):
    return _text(pair[0]) + inner + _text(pair[1])


def _loop(over, body, between):
    parted = f"{{% if not loop.last %}}{_text(between)}{{% endif %}}"
    return f"{{% for {over} %}}{body}{parted}{{% endfor %}}"


def _jinja(text):
    pieces = re.split(rf"\b({'|'.join(_SLOTS)})\b", text)
    return "".join(f"{{{{ {_SLOTS[p]} }}}}" if p in _SLOTS else _text(p) for p in pieces)


OBJECT = '{"name": "NAME", "arguments": JSON}'
ODD = {
    "signs": template("@@call NAME JSON @@end", separator="\n", reasoning=("@@plan", "@@done")),
    "no closer": template("⟦use⟧NAME JSON", reasoning=("⟦hm⟧", "⟦ok⟧"), opens_reasoning=True),
    "react": template(
        "\nAction: NAME\nAction Input: JSON",
        reasoning=("Thought: ", "\nEnd of thought."),
        answer=("\nFinal Answer: ", ""),
    ),
    "fence": template(f"\n```tool\n{OBJECT}\n```"),
    "other keys": template('<use>{"tool": "NAME", "input": JSON}</use>', reasoning=None),
    "arguments first": template('<use>{"args": JSON, "fn": "NAME"}</use>'),
    "name as key": template('{"NAME": JSON}', section=("<uses>[", "]</uses>"), separator=","),
    "as in the API": template(
        f'{{"id": "ID", "type": "function", "function": {OBJECT}}}',
        section=('{"tool_calls": [', "]}"),
        separator=", ",
    ),
    "name as tag": template("<NAME>JSON</NAME>", section=("<uses>\n", "\n</uses>"), separator="\n"),
    "id last": template("<use NAME>JSON<ref>ID</use>", call_end="<|awaits|>"),
    "numbered": template("[STEP NUMBER] NAME -> PRETTY\n", section=("[PLAN]\n", "[/PLAN]")),
    "python": template(
        "NAME(ARGUMENTS)", "KEY=QUOTED", ", ", ("\n```tool_code\n", "\n```"), separator="\n"
    ),
    "wrapped python": template("<run>print(api.NAME(ARGUMENTS))</run>", "KEY=QUOTED", ", "),
    "lines": template("<use>NAME\nARGUMENTS</use>", "KEY: QUOTED\n", answer=("<say>", "</say>")),
    "flags": template("<sh>NAME ARGUMENTS</sh>", "--KEY=QUOTED", " "),
    "keys as tags": template('<use tool="NAME">\nARGUMENTS</use>', "<KEY>VALUE</KEY>\n"),
    "entities": template("<use n='NAME'>ARGUMENTS</use>", "<a n='KEY'>ESCAPED</a>"),
    "attributes": template('<use tool="NAME"ARGUMENTS/>', ' KEY="ESCAPED"'),
    "nested tags": template(
        "<use>\n<tool>NAME</tool>\n<args>\nARGUMENTS</args>\n</use>\n",
        "<arg>\n<key>KEY</key>\n<value>VALUE</value>\n</arg>\n",
    ),
    "own types": template("<use NAME>ARGUMENTS</use>", '<set k="KEY" as="TYPE">VALUE</set>'),
    "only openers": template("<|use|>NAME<|with|>ARGUMENTS<|go|>", "<|k|>KEY<|v|>VALUE"),
    "headings": template("\n### Tool: NAME\nARGUMENTS### End", "#### KEY\nVALUE\n"),
    "words in braces": template("{use}NAME{with}JSON{/use}", reasoning=("{mull}", "{/mull}")),
    "latex": template("\\use{NAME}ARGUMENTS\\end{use}", "\\begin{set}KEY=VALUE\\end{set}"),
    "name last": template("<use><in>JSON</in><tool>NAME</tool></use>"),
    "sorted, with an id": template('<use>{"arguments": JSON, "id": "ID", "name": "NAME"}</use>'),
    "fenced arguments": template("\n## Use NAME\n```json\nJSON\n```"),
    "indented": template("- use: NAME\nARGUMENTS", "  KEY: QUOTED\n", section=("<do>\n", "</do>")),
    "trailing commas": template("<py>NAME(\nARGUMENTS)</py>", "    KEY=QUOTED,\n"),
    "bars": template("<use>NAME|ARGUMENTS</use>", "KEY=QUOTED", "|"),
    "digits in markers": template("<x10>NAME<x11>JSON<x12>"),
    "lines in markers": template(
        "<use>NAME JSON</use>", reasoning=("---\nmusing\n---\n", "\n---\nanswer\n---\n")
    ),
    "routed": template(
        "to=NAME\nJSON",
        separator="<|next|>",
        reasoning=("to=self\n", "<|next|>"),
        answer=("to=user\n", ""),
    ),
    "all in fences": template(f"\n```use\n{OBJECT}\n```", reasoning=("```musing\n", "\n```\n")),
}

_STYLES = [
    ("<{}>", "</{}>"),
    ("<|{}|>", "<|/{}|>"),
    ("<|{}_begin|>", "<|{}_end|>"),
    ("<｜{}▁begin｜>", "<｜{}▁end｜>"),
    ("[{}]", "[/{}]"),
    ("⟦{}⟧", "⟦/{}⟧"),
    ("<<{}>>", "<</{}>>"),
    ("%%{}%%", "%%end{}%%"),
    ("<|{}>", "<{}|>"),
]


@st.composite
def templates(draw):
    words = st.text(string.ascii_lowercase, min_size=4, max_size=8)
    names = draw(st.lists(words, min_size=7, max_size=7, unique_by=lambda word: word[:3]))
    style = draw(st.sampled_from(_STYLES))
    call, section, key, value, thought, answer, (middle, _) = (
        tuple(side.format(f"x{name}") for side in style) for name in names
    )
    gap = draw(st.sampled_from(["", "\n"]))
    argument, between = "", ""
    body = draw(
        st.sampled_from(
            [
                OBJECT,
                '{"tool": "NAME", "input": JSON}',
                f"NAME{middle}JSON",
                f"ID{middle}NAME{key[0]}JSON",
                f"NAME:INDEX{middle}{gap}JSON",
                "NAME(ARGUMENTS)",
                f"NAME{middle}{gap}ARGUMENTS",
            ]
        )
    )
    if "(ARGUMENTS)" in body:
        argument, between = "KEY=QUOTED", ", "
    elif "ARGUMENTS" in body:
        forms = [
            f"{key[0]}KEY{key[1]}{gap}{value[0]}VALUE{value[1]}{gap}",
            f"{key[0]}KEY{value[0]}{gap}VALUE{gap}{value[1]}{gap}",
            f"{key[0]}KEY{key[1]}QUOTED{value[1]}",
        ]
        argument = draw(st.sampled_from(forms))
    return template(
        f"{call[0]}{gap}{body}{gap * ('ARGUMENTS' not in body)}{call[1]}",
        argument,
        between,
        draw(st.sampled_from([("", ""), (section[0] + gap, gap + section[1]), (section[0], "")])),
        draw(st.sampled_from([gap, "\n\n", ", "])),
        draw(st.sampled_from([(thought[0] + gap, gap + thought[1] + gap), None])),
        draw(st.sampled_from([("", ""), answer, (answer[0], "")])),
        draw(st.booleans()),
        call_end=draw(st.sampled_from([None, "<|awaits|>"])),
    )


_SCRAPS = ["<a>", "</a>", "<b>", "[", "]", "{", "}", '"', "\n", " ", ":", ",", "(", ")", "=", "x"]
_SCRAPS += ["```", "{text}", "{name}", "\\", "</s>", "0", "⟦c⟧", "Go:", END]


@st.composite
def scrambled(draw):
    """A template whose markup need make no sense."""
    scraps = st.lists(st.sampled_from(_SCRAPS), max_size=2).map("".join)
    pairs = st.tuples(scraps, scraps)

    def joined(*slots):
        return "".join(f"{draw(scraps)}\0{slot}\0" for slot in slots) + draw(scraps)

    slots = draw(st.permutations(["NAME", draw(st.sampled_from(["JSON", "ARGUMENTS"]))]))
    call = draw(st.sampled_from(["<use>", ""])) + joined(*slots) + "</use>"
    parts = call, joined("KEY", "VALUE"), draw(scraps), draw(pairs), draw(scraps)
    source = template(*parts, draw(st.none() | pairs), draw(pairs), draw(st.booleans()))
    return source.replace("\\u0000", "")
