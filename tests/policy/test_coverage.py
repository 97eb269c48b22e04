"""Adding up parts of coverage, against the arithmetic of coverage.py."""

from functools import reduce
from random import Random

import pytest
from coverage.results import should_fail_under

from jenkins_resilient.policy.shards.measured import FileCoverage, Measure, Measured, Threshold, joined, unmet


def part(total, covered, threshold):
    missed = frozenset(str(line) for line in range(total) if line not in covered)
    return Measured(
        {"a.py": FileCoverage({"statements": Measure(total, missed)}, bool(covered))}, frozenset([threshold])
    )


@pytest.mark.parametrize("seed", range(5))
def test_the_parts_are_judged_as_their_union_would_be(seed):
    random = Random(seed)
    for _ in range(100):
        total, precision = random.randint(1, 300), random.randint(0, 2)
        covered = [set(random.sample(range(total), random.randint(0, total))) for _ in range(random.randint(1, 5))]
        percent = 100 * len(set().union(*covered)) / total
        least = min(100, round(percent + random.uniform(-0.5, 0.5), random.randint(0, 2)))
        threshold = Threshold(max(least, 1), precision=precision)
        whole = reduce(joined, (part(total, each, threshold) for each in covered), Measured())
        assert bool(unmet(whole)) == should_fail_under(percent, threshold.least, precision)


def test_parts_that_count_a_file_differently_are_no_pass():
    threshold = Threshold(10, precision=0)
    (problem,) = unmet(joined(part(3, {0, 1, 2}, threshold), part(4, {0}, threshold)))
    assert "count differently in a.py" in problem.message


def test_measuring_nothing_does_not_meet_a_threshold():
    assert unmet(Measured(thresholds=frozenset([Threshold(10, precision=0)])))
