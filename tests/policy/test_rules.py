"""Which tests a rule is about, and how a planned test is found again."""

import pytest

from jenkins_resilient.model import Case, Rule
from jenkins_resilient.policy.shards.matching import match
from jenkins_resilient.policy.terms import Rulebook


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [
        ("tests/db", True),
        ("./tests/db/", True),
        ("tests/d", False),
        ("db/a.py", True),
        ("tests/db/a.py::test_x", True),
        ("*::test_x[a-b]", True),
        ("*::test_x[a]", False),
        ("*test_?[*", True),
    ],
)
def test_a_pattern_covers_what_is_inside_and_takes_brackets_literally(pattern, matches):
    terms = Rulebook([Rule(tests=pattern, timeout=5)], 60).terms(Case("tests/db/a.py::test_x[a-b]"))
    assert (terms.timeout == 5) is matches


def test_only_a_drawn_parameter_is_matched_by_its_function_and_never_twice():
    def parameters(*names, drawn=True):
        return [Case(f"t[{name}]", address=f"{at}/{len(names)}/t", drawn=drawn) for at, name in enumerate(names)]

    found = match(parameters("a", "x1", "x2"), parameters("y1", "y2", "a"))
    assert {planned: case.id for planned, case in found.items()} == {"t[a]": "t[a]", "t[x1]": "t[y1]", "t[x2]": "t[y2]"}
    assert match(parameters("x1", "x2"), parameters("y1")) == {}
    assert match(parameters("x1", drawn=False), parameters("y1", drawn=False)) == {}
