import pytest

from tests.kit import cases
from tests.parsers.families import BUILT_IN
from tests.parsers.helpers import events_of, summary
from toolwire.parsers import fold, format_names

CASES = cases.load(
    *("well-formed", "from-reports", "from-reports-2", "from-reports-3", "further-reports"),
    *("admitted", "admitted-3", "more-families"),
)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_case(case):
    text = case["output"]
    for chunk in 1, 5, 10_000:
        events = events_of(
            BUILT_IN[case["family"]],
            [text[at : at + chunk] for at in range(0, len(text), chunk)],
            case["tools"],
            in_reasoning=case.get("prompt_opens_reasoning", False),
            cut=case["finish"] == "length",
        )
        got = summary(fold(events))
        assert cases.same_json(got, case["expect"]), (chunk, got)


def test_every_built_in_format_has_cases():
    assert set(format_names()) == {case["family"] for case in CASES}
