import json
import random
from decimal import Decimal, localcontext

import pytest

from jenkins_resilient.errors import UsageError
from jenkins_resilient.policy.chance.from_one_rate import estimate
from jenkins_resilient.policy.chance.probability import success_probability


def test_five_hundred_tests_at_one_percent_get_seven_attempts_and_need_three(project):
    answer = json.loads(project.jr("estimate", "--n", 500, "--pf", "1%", "--json", "--plot", "curve.svg").stdout)
    assert (answer["n"], answer["pf"], answer["k"], answer["needed_k"]) == (500, 0.01, 7, 3)
    assert [row["success_probability"] for row in answer["table"][:3]] == pytest.approx([0.00657, 0.9512, 0.9995], 1e-3)
    assert answer["table"][2]["extra_attempts"] == pytest.approx(5.05)
    assert answer["price"][1] == {"strikes": 0.5, "survives": 1 - 0.5**7}
    assert b"<svg" in (project.path / "curve.svg").read_bytes()


def test_the_answer_is_printed_without_loading_any_heavy_library(project):
    ran = project.jr("estimate", "--n", 500, "--pf", 0.01, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "99.950%" in ran.stdout
    loaded = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"numpy", "scipy", "lxml", "rich", "sqlite3", "tomlkit"}


def test_it_stays_accurate_for_a_billion_tests_that_hardly_ever_fail():
    with localcontext(prec=300):
        for row in estimate(10**9, 1e-9).table:
            green = (1 - Decimal("1e-9") ** row.k) ** 10**9
            expected = pytest.approx((float(green), float(1 - green)), rel=1e-12, abs=0)
            assert (row.success_probability, row.failure_probability) == expected


def test_needed_k_is_the_least_that_meets_the_target():
    chance = random.Random(1)
    for _ in range(200):
        n, pf, target = int(10 ** chance.uniform(0, 9)), chance.random() ** 4, chance.uniform(0.5, 0.99999)
        needed = estimate(n, pf, target=target).needed_k
        assert success_probability(n, pf, needed) >= target
        assert needed == 1 or success_probability(n, pf, needed - 1) < target
    assert [estimate(1, pf).needed_k for pf in (0, 0.1, 1)] == [1, 3, None]


@pytest.mark.parametrize("wrong", [{"n": 0}, {"n": 1.5}, {"pf": float("nan")}, {"k": 0}, {"target": 1}])
def test_the_library_refuses_nonsense_by_name(wrong):
    with pytest.raises(UsageError, match=f"^{next(iter(wrong))} is"):
        estimate(**{"n": 5, "pf": 0.1} | wrong)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("--n 2.5 --pf 0.1", "--n is '2.5'"),
        ("--n nan --pf 0.1", "--n is 'nan'"),
        ("--n 5 --pf 5", "--pf is '5'"),
        ("--n 5 --pf 0.1 --k 0", "--k is 0"),
        ("--n 5", "--n needs --pf"),
        ("", "there is no history"),
    ],
)
def test_the_command_refuses_nonsense_by_name(project, args, cause):
    ran = project.jr("estimate", *args.split())
    assert (ran.status, cause in ran.stderr) == (2, True)
