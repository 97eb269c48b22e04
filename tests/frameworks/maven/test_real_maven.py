"""Real Maven on projects/shop, whose tests fail on their first attempt, or on all of them if BROKEN is set.

A run takes long, so each test here makes one and checks many rules on it.
"""

import re
from collections import Counter
from pathlib import Path

from tests.frameworks.maven.conftest import SHOP
from tests.frameworks.maven.native import first_attempts

CLASS_ERRORS = {
    "AfterAllTest": "teardown",
    "BeforeAllTest": "setup",
    "AfterClassTest": "teardown",
    "WarehouseTest": "setup",
}


def by_id(ran):
    """Ids without their module and package."""
    return {test["id"].partition("/shop.")[2]: test for test in ran.results["tests"]}


def having(verdict, ran):
    return {name for name, test in by_id(ran).items() if test["verdict"] == verdict}


def each_test_has_its_own_verdict(ran):
    assert ran.status == 0, ran.text
    assert having("flaky", ran) == {
        *CLASS_ERRORS,
        "DyingTest",
        "DyingTest::exits",
        "CartTest::inherited",
        "CartTest::adds(TestInfo)",
        "CartTest::weighs(String)[2]",
        "CartTest::shuffled(String)[1]",
        "CartTest::made()[2]",
        "CartTest::WhenEmptyTest::adds",
        "RegionIT@south::ships",
        "TillTest::opens",
        "CoinTest::counts[a,b#c+*]",
        "StockTest::fits[large, java.lang.Object]",
        "ChainTest::orders",
        "ShelfTest::holds(int)[1]",
        "AbacusTest::slides",
    }
    assert having("skipped", ran) == {"CartTest::disabled", "CartTest::skipsAfterFailing", "TillTest::ignored"}
    assert {"ChainTest::pays", "WarehouseTest::picks", "DyingTest::later"} <= having("passed", ran)
    assert {name: by_id(ran)[name]["attempts"][0]["phase"] for name in CLASS_ERRORS} == CLASS_ERRORS


def names_and_first_results_are_surefires(ran):
    def comparable(results):
        steady = ((owner, re.sub(r"@\w+", "", name), outcome) for owner, name, outcome in results)
        return {result for result in steady if result[0].removeprefix("shop.") not in (*CLASS_ERRORS, "DyingTest")}

    recorded = (Path(__file__).parent / "recorded" / "shop.tsv").read_text().splitlines()[1:]
    assert comparable(first_attempts(ran.results)) == comparable(line.split("\t") for line in recorded)


def only_failures_run_again_and_alone(trace):
    # CartTest runs again whole, as its assumption skipped a test after a failure.
    again = {process for name, attempt, process in trace if name == "adds" and attempt > 1}
    assert len(again) <= 1
    trace = [line for line in trace if line[2] not in again]
    runs = Counter(name for name, _, _ in trace)
    for once in ("adds", "weighs apple", "holds 2", "counts a,b#c+d", "opensAgain", "fitsAll", "ships north"):
        assert runs[once] == 1, once
    assert runs["made 1"] == 2, "rows of one name can be retried only together"
    assert runs["weighs pear"] == 2, "rerunFailingTestsCount added attempts"
    processes = Counter(process for _, _, process in trace)
    assert all(processes[process] == 1 for name, attempt, process in trace if (name, attempt) == ("weighs pear", 2))


def the_projects_configuration_holds(shop, ran, trace):
    assert "SettingsTest::hasTheProjectsConfiguration" in having("passed", ran)
    assert {"fork 1 spicy", "fork 2 spicy"} & {name for name, _, _ in trace}
    assert not [name for name in by_id(ran) if "xcluded" in name]
    assert b"shop/CartTest" in (shop.path / "jupiter/target/jacoco.exec").read_bytes()
    assert not list(shop.path.glob("*/target/*-reports"))


def later_goals_wait_for_the_tests(shop, ran):
    assert "ServiceIT::isUp" in having("passed", ran)
    assert (shop.path / "ancient/target/down").exists()
    assert (shop.path / "jupiter/target/site/jacoco/jacoco.xml").exists(), "the report ran before the tests"


def evidence_is_each_tests_own(ran):
    def log(name):
        return (ran.out / by_id(ran)[name]["attempts"][0]["log"]).read_text("utf-8")

    assert "adding café" in log("CartTest::adds")
    assert "adding twice" in log("CartTest::adds(TestInfo)")
    assert "café" not in log("CartTest::adds(TestInfo)")
    assert all(text in log("TillTest::opens") for text in ("opening", "opens failed", "lock failed"))
    assert by_id(ran)["CartTest::inherited"]["attempts"][0]["position"] == 9
    assert "'-Dit.test=shop.RegionIT#ships'" in by_id(ran)["RegionIT@south::ships"]["reproduce"]


def test_flaky_tests_of_every_provider_are_retried_into_a_green_build(new_shop):
    shop = new_shop()
    shop.write("jupiter/src/main/java/shop/Covered.java", "package shop; class Covered {}")
    ran, trace = shop.run("--", "-Pspicy", "-T2", UNWANTED="1")
    each_test_has_its_own_verdict(ran)
    names_and_first_results_are_surefires(ran)
    only_failures_run_again_and_alone(trace)
    the_projects_configuration_holds(shop, ran, trace)
    later_goals_wait_for_the_tests(shop, ran)
    evidence_is_each_tests_own(ran)


def test_what_always_fails_is_red_whatever_the_pom_ignores(new_shop):
    paths = [
        "CartTest::shuffled",
        "jupiter/shop.CartTest::skipsAfterFailing",
        "CartTest::noSuchMethod",
        "jupiter/src/test/java/shop/AfterAllTest.java",
        "shop.DyingTest",
    ]
    ran, _ = new_shop().run("--attempts=2", *paths, "--", "test", "-pl", "jupiter", "-am", BROKEN="1")
    assert ran.status == 1, ran.text
    outcomes = {name: [attempt["outcome"] for attempt in test["attempts"]] for name, test in by_id(ran).items()}
    assert having("failed", ran) >= {"AfterAllTest", "DyingTest", "DyingTest::exits"}
    assert outcomes["AfterAllTest"] == ["failed", "failed"]
    assert outcomes["DyingTest::exits"] == ["crashed", "crashed"]
    assert outcomes["CartTest::shuffled(String)[1]"] == ["failed", "failed"], "another row answered for it"
    assert outcomes["CartTest::skipsAfterFailing"] == ["failed", "skipped"]
    assert having("flaky", ran) == set()
    assert having("not_run", ran) == {"CartTest::noSuchMethod[*]"}


def test_isolation_test_gives_each_method_a_jvm_through_the_projects_wrapper(new_shop):
    shop = new_shop()
    shop.write("mvnw", '#!/bin/sh\ntouch wrapped\nexec mvn "$@"\n')
    paths = ["TillTest", "StockTest", "ShelfTest"]
    modules = ["--", "-pl", "junit4,testng,modular", "-am"]
    ran, trace = shop.run("--isolation=test", "--attempts=1", *paths, *modules)
    assert (shop.path / "wrapped").exists()
    assert having("failed", ran) == {
        "TillTest::opens",
        "StockTest::fits[large, java.lang.Object]",
        "ShelfTest::holds(int)[1]",
    }, ran.text
    assert len(by_id(ran)) == 9
    process = {name: process for name, _, process in trace}
    assert len({process[name] for name in ("opens", "opensAgain", "fits small", "fitsAll", "holds 1")}) == 5
    assert by_id(ran)["TillTest::opens"]["reproduce"].startswith("sh ./mvnw test")


def test_a_compile_error_is_red_even_if_maven_is_told_never_to_fail(new_shop):
    shop = new_shop()
    shop.write("core/src/test/java/shop/BrokenTest.java", "class BrokenTest { int count = true; }")
    ran, trace = shop.run("--", "--fail-never", "-pl", "core")
    assert (ran.status, ran.verdicts, trace) == (1, {"pom.xml": "failed"}, []), ran.text
    assert "BrokenTest.java" in ran.tests["pom.xml"]["attempts"][0]["message"]


def test_wrong_usage_is_named(new_shop):
    shop = new_shop()
    for args, env, cause in [
        ([], {"PATH": "/nowhere"}, "cannot find mvn"),
        ([], {"JAVA_HOME": "/nowhere"}, "JAVA_HOME"),
        (["--", "deploy"], {}, "would publish"),
        (["--", "--no-such-option"], {}, "Maven refused its arguments"),
        (
            ["--", "surefire:test", "-N", "-Dsurefire.version=2.5"],
            {},
            "runOrder of SurefirePlugin, which maven-surefire",
        ),
    ]:
        ran, _ = shop.run(*args, **env)
        assert (ran.status, cause in ran.stderr, "Traceback" in ran.text) == (2, True, False), ran.text


def test_retries_keep_rows_files_and_later_tests_apart_also_where_surefire_would_not_fork(new_shop):
    shop = new_shop().copy(SHOP.with_name("additions"))
    settings = ["-DforkCount=0", "-Dsurefire.skipAfterFailureCount=1"]
    classes = ["RowsTest", "OldRowsTest", "FilesTest", "OptionsTest"]
    ran, _ = shop.run(
        "--attempts=2", "--max-failures=0", *classes, "--", "test", "-pl", "jupiter,junit4", "-am", *settings
    )
    # A failing row that only its number names cannot escape by changing places.
    assert having("failed", ran) == {
        "RowsTest::moves(String)[1]",
        "RowsTest::stays(boolean)[2]",
        "OldRowsTest::moves[0]",
    }, ran.text
    assert having("flaky", ran) == {"RowsTest::stays(boolean)[1]", "FilesTest::flaky"}
    assert "OldRowsTest::moves[1]" in having("passed", ran), "skipAfterFailureCount dropped it"
    assert ("OptionsTest::areMavens" in having("passed", ran), ran.results["slots"]) == (True, 1)
    assert [ran.files("steady"), ran.files("flaky"), ran.files("flaky", 2)] == [{"x": "steady"}, {"x": "1"}, {"x": "2"}]
