import itertools
import math
from decimal import Decimal, localcontext

import pytest
from lxml import etree

from jenkins_resilient.policy.chance.probability import success_probability
from jenkins_resilient.reports.curve import success_svg

SVG = "{http://www.w3.org/2000/svg}"


class Plot:
    """Reads a drawing as a person would: by the labels on its axes."""

    def __init__(self, pf, n, k):
        self.svg = etree.fromstring(success_svg(pf, n, k, success_probability(n, pf, k)))
        labels = {text.text: text for text in self.svg.iter(f"{SVG}text")}
        self.one, self.ten = (float(labels[size].get("x")) for size in ("1", "10"))
        self.none, self.all = (float(labels[share].get("y")) - 4 for share in ("0%", "100%"))

    def read(self, x, y):
        return (float(x) - self.one) / (self.ten - self.one), (self.none - float(y)) / (self.none - self.all)

    def mark(self):
        circle = self.svg.find("*[@id='suite']")
        return self.read(circle.get("cx"), circle.get("cy"))

    def line(self, name):
        return [self.read(*point.split(",")) for point in self.svg.find(f"*[@id='k-{name}']").get("points").split()]


def exact(pf, n, k):
    with localcontext(prec=80):
        return float((1 - Decimal(pf) ** k) ** n)


@pytest.mark.parametrize("pf", [0, 1e-9, 0.01, 0.4, 1])
@pytest.mark.parametrize("n", [1, 500, 10**9, 10**15])
def test_the_mark_and_each_line_stand_where_the_model_puts_them(pf, n):
    rule = max(2, math.ceil(math.log(n)))
    plot = Plot(pf, n, 5)
    decade, probability = plot.mark()
    assert decade == pytest.approx(math.log10(n), abs=0.05)
    assert probability == pytest.approx(exact(pf, n, 5), abs=0.001)
    for name, k in ((1, 1), (2, 2), (3, 3), (5, 5), ("rule", rule)):
        here = [y for x, y in plot.line(name) if x == decade]
        assert pytest.approx(exact(pf, n, k), abs=0.001) in here


def test_the_rule_steps_up_where_it_grants_another_attempt():
    line = Plot(0.3, 500, 7).line("rule")
    rises = [10**x for (x, before), (_, after) in itertools.pairwise(line) if after > before + 0.01]
    assert rises[:3] == pytest.approx([7, 20, 54], rel=0.02)


def test_the_suite_is_named_in_words_and_nothing_needs_a_style():
    svg = success_svg(0.01, 500, 3, 0.9995).decode()
    assert "this suite: 500 tests, k = 3, 99.95%" in svg
    assert "style" not in svg


def test_a_suite_whose_tests_flake_unevenly_is_marked_at_its_own_chance():
    assert "this suite: 500 tests, k = 7, 72%" in success_svg(0.01, 500, 7, 0.72).decode()
