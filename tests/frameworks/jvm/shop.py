"""What projects/shop must show under either build tool. Its tests fail at first, or always if BROKEN is set."""

from collections import Counter

from jenkins_resilient.store.junit_reader import read_report

CLASS_ERRORS = {
    "AfterAllTest": "teardown",
    "BeforeAllTest": "setup",
    "AfterClassTest": "teardown",
    "WarehouseTest": "setup",
}
FLAKY = {
    *CLASS_ERRORS,
    "DyingTest",
    "DyingTest::exits",
    "CartTest::inherited",
    "CartTest::adds(TestInfo)",
    "CartTest::weighs(String)[2]",
    "CartTest::shuffled(String)[1]",
    "CartTest::made()[2]",
    "CartTest::WhenEmptyTest::adds",
    "StepsTest::fills",
    "RegionIT@south::ships",
    "TillTest::opens",
    "CoinTest::counts[a,b#c+*]",
    "StockTest::fits[large, java.lang.Object]",
    "ChainTest::orders",
}


def by_id(ran):
    """Ids without their module and package."""
    return {test["id"].partition("/shop.")[2]: test for test in ran.results["tests"]}


def having(verdict, ran):
    return {name for name, test in by_id(ran).items() if test["verdict"] == verdict}


def each_test_has_its_own_verdict(ran, further_flakes):
    assert ran.status == 0, ran.text
    assert having("flaky", ran) == FLAKY | further_flakes
    assert having("skipped", ran) == {"CartTest::disabled", "CartTest::skipsAfterFailing", "TillTest::ignored"}
    assert {"ChainTest::pays", "WarehouseTest::picks", "DyingTest::later"} <= having("passed", ran)
    assert {name: by_id(ran)[name]["attempts"][0]["phase"] for name in CLASS_ERRORS} == CLASS_ERRORS


def only_failures_run_again(trace):
    runs = Counter(name for name, _, _ in trace)
    for once in ("counts a,b#c+d", "opensAgain", "fitsAll", "pays"):
        assert runs[once] == 1, once
    assert (runs["opens"], runs["ships south"], runs["counts a,b#c+*"]) == (2, 2, 2)


def the_projects_configuration_holds(ran, trace):
    assert "SettingsTest::hasTheProjectsConfiguration" in having("passed", ran)
    assert "fork 1 spicy" in {name for name, _, _ in trace}
    assert not [name for name in by_id(ran) if "xcluded" in name]


def evidence_is_each_tests_own(ran):
    def log(name):
        return (ran.out / by_id(ran)[name]["attempts"][0]["log"]).read_text("utf-8")

    assert "adding café" in log("CartTest::adds")
    assert "adding twice" in log("CartTest::adds(TestInfo)")
    assert "café" not in log("CartTest::adds(TestInfo)")
    assert all(text in log("TillTest::opens") for text in ("opening", "opens failed", "lock failed"))
    failure = by_id(ran)["CartTest::inherited"]["attempts"][0]
    assert (failure["position"], failure["error"]) == (9, "java.lang.AssertionError")


def the_report_is_in_the_tools_place(folder):
    entries = read_report(folder / "TEST-shop.TillTest.xml").entries
    outcomes = {entry.case.name: [str(attempt.outcome) for attempt in entry.attempts] for entry in entries}
    assert outcomes == {"opens": ["failed", "passed"], "opensAgain": ["passed"], "ignored": ["skipped"]}
