"""summary.md, read as a pull request's page would."""

import lxml.html
import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from jenkins_resilient.model import Problem
from jenkins_resilient.reports.markdown import markdown
from tests.reports.records import failed, passed, record, result


def rendered(run):
    return lxml.html.fromstring(MarkdownIt("commonmark").render(markdown(run)))


def test_it_gives_the_verdict_and_each_troubled_test_with_its_owners_and_its_cause():
    broken = replace(result("pay", failed("no card"), failed("no card")), owners=("@shop/pay",))
    page = rendered(record(broken, result("ship", failed("late"), passed()), result("fine", passed())))
    assert page.findtext("h3") == "RED: 1 failed, 1 passed, 1 flaky"
    assert [item.text_content().rpartition("::")[2] for item in page.iter("li")] == [
        "pay (@shop/pay): 2 attempts failed, no card",
        "ship: passed on attempt 2, late",
    ]


@pytest.mark.parametrize("text", ["<img src=x> [a](http://b) @all **c**", "`a`` <b>x</b> `", "a\\` <i>b</i>"])
def test_users_text_stays_text(text):
    test = replace(result("t", failed(text)), id=f"{text}\n# title", owners=(text,))
    page = rendered(record(test, problems=(Problem(text),)))
    assert {element.tag for element in page.iterdescendants("*")} == {"h3", "p", "strong", "ul", "li", "code"}
    assert [code.text for code in page.iter("code")] == [text, f"{text}\\n# title", text, text]


def test_a_mass_failure_fits_a_check_and_says_how_many_are_left_out():
    long = "🎲" * 3000
    kinds = [([failed(long)], False), ([failed(long)], True), ([failed(long), passed()], False), ([], False)]
    tests = [
        replace(result(f"{long}{kind}.{number}", *attempts, quarantined=quarantined, note=long), owners=(long,))
        for kind, (attempts, quarantined) in enumerate(kinds)
        for number in range(50)
    ]
    run = record(*tests, problems=(Problem(long),) * 50)
    assert len(markdown(run).encode()) < 65_535
    for listing in rendered(run).iter("ul"):
        assert listing[-1].text == f"and {51 - len(listing)} more"
