"""Real Maven. A build takes long, so each test here makes few and checks many rules on them."""

import json
import signal

from tests.frameworks.jvm import shop as expected
from tests.frameworks.jvm.conftest import PROJECTS
from tests.frameworks.jvm.shop import by_id, having
from tests.support import eventually

JACOCO_CHECK = """<build><plugins><plugin><groupId>org.jacoco</groupId><artifactId>jacoco-maven-plugin</artifactId>
<version>0.8.14</version><executions><execution><goals><goal>prepare-agent</goal><goal>check</goal></goals></execution>
</executions><configuration><rules><rule><limits><limit><counter>LINE</counter><minimum>0.9</minimum></limit></limits>
</rule></rules></configuration></plugin></plugins></build></project>"""


def test_flaky_tests_of_every_provider_are_retried_into_a_green_build(new_shop):
    shop = new_shop("mvn")
    shop.write("jupiter/src/main/java/shop/Covered.java", "package shop; class Covered {}")
    ran, trace = shop.run("--", "-Pspicy", "-T2", UNWANTED="1")
    expected.each_test_has_its_own_verdict(ran, {"ShelfTest::holds(int)[1]"})
    expected.only_failures_run_again(trace)
    expected.the_projects_configuration_holds(ran, trace)
    expected.evidence_is_each_tests_own(ran)
    expected.the_report_is_in_the_tools_place(shop.path / "junit4/target/surefire-reports")
    assert [name for name, _, _ in trace].count("holds 2") == 1, "a row ran for its neighbour"
    coverage = (shop.path / "jupiter/target/site/jacoco/jacoco.xml").read_text()
    assert coverage.count("<sessioninfo") > 1, "the report lacks the data of some JVMs"
    assert "'-Dit.test=shop.RegionIT#ships'" in by_id(ran)["RegionIT@south::ships"]["reproduce"]


def test_what_always_fails_is_red_whatever_the_pom_ignores_and_no_row_answers_for_another(new_shop):
    shop = new_shop("mvn").copy(PROJECTS / "additions")
    shop.write("mvnw", '#!/bin/sh\ntouch wrapped\nexec mvn "$@"\n')
    paths = ["CartTest::shuffled", "jupiter/shop.CartTest::skipsAfterFailing", "TillTest::noSuchMethod"]
    paths += ["jupiter/src/test/java/shop/AfterAllTest.java", "RowsTest", "OldRowsTest", "FilesTest", "OptionsTest"]
    maven = ["test", "-pl", "jupiter,junit4,testng", "-am", "-DforkCount=0"]
    ran, trace = shop.run("-j2", "--attempts=2", *paths, "StockTest", "--", *maven, BROKEN="1")
    assert ran.status == 1, ran.text
    assert having("failed", ran) == {
        "AfterAllTest",
        "CartTest::shuffled(String)[1]",
        "CartTest::skipsAfterFailing",
        "TillTest::noSuchMethod[*]",
        "RowsTest::moves(String)[1]",
        "RowsTest::stays(boolean)[1]",
        "RowsTest::stays(boolean)[2]",
        "OldRowsTest::moves[0]",
    }, ran.text
    assert having("flaky", ran) == {"FilesTest::flaky"}
    assert [ran.files("steady"), ran.files("flaky"), ran.files("flaky", 2)] == [{"x": "steady"}, {"x": "1"}, {"x": "2"}]
    assert ("OptionsTest::areMavens" in having("passed", ran), ran.results["slots"]) == (True, 1)
    assert ("fitsAll" in str(trace), "did not run" in ran.text) == (False, True), "Maven went on after junit4"
    assert by_id(ran)["OldRowsTest::moves[0]"]["reproduce"].startswith("sh ./mvnw test")
    assert (shop.path / "wrapped").exists()


def test_each_module_is_tested_in_its_turn_with_its_own_service(new_shop):
    depot = new_shop("mvn", "depot")
    ran, _ = depot.run()
    assert {test["id"]: test["verdict"] for test in ran.results["tests"]} == {
        "north/ServiceIT::findsItsOwnService": "passed",
        "north/UnitTest::findsNoService": "passed",
        "south/ServiceIT::findsItsOwnService": "flaky",
        "south/UnitTest::findsNoService": "passed",
    }, ran.text
    assert (ran.status, (depot.path / "log").read_text().split()) == (0, ["+north", "-north", "+south", "-south"])

    ran, _ = depot.run("--", "-pl", "south", "-Dfailsafe.failOnFlakeCount=1")
    assert (ran.status, ran.verdicts["pom.xml"], "failOnFlakeCount" in ran.text) == (1, "failed", True), ran.text


def test_an_abort_lets_maven_stop_the_service_and_build_nothing_more(new_shop):
    depot = new_shop("mvn", "depot")
    process = depot.start("run", "ServiceIT", env={"HANG": "1"})
    eventually((depot.path / "hanging").exists)
    process.send_signal(signal.SIGINT)
    ran = depot.finish(process)
    assert (ran.status, (depot.path / "log").read_text().split()) == (130, ["+north", "-north"]), ran.text


def test_a_coverage_check_gates_on_the_one_shard_that_has_its_tests(new_shop):
    shop = new_shop("mvn")
    shop.write("junit4/pom.xml", (shop.path / "junit4/pom.xml").read_text().replace("</project>", JACOCO_CHECK))
    shop.write("junit4/src/main/java/Unused.java", "class Unused {}")
    for test in (shop.path / "junit4/src/test/java/shop").iterdir():
        test.unlink()
    for name in ("ATest", "BTest"):
        body = '@org.junit.Test public void t() { assert !Boolean.getBoolean("maven.build.cache.enabled"); }'
        shop.write(f"junit4/src/test/java/{name}.java", f"public class {name} {{ {body} }}")
    maven = ["--", "-pl", "junit4", "-am", "-Dmaven.build.cache.enabled=true"]
    assert shop.jr("plan", "--shards", 2, "--output", "plan.json", *maven).status == 0
    assert [len(shard["tests"]) for shard in json.loads((shop.path / "plan.json").read_text())["shards"]] == [2, 0]
    ran, _ = shop.run("--plan", "plan.json", "--shard", 1)
    assert (ran.status, ran.verdicts, "Rule violated" in ran.text) == (1, {"t": "passed"}, True), ran.text


def test_a_compile_error_is_red_even_if_maven_is_told_never_to_fail(new_shop):
    shop = new_shop("mvn")
    shop.write("core/src/test/java/shop/BrokenTest.java", "class BrokenTest { int count = true; }")
    ran, trace = shop.run("--", "--fail-never", "-pl", "core")
    assert (ran.status, ran.verdicts, trace) == (1, {"pom.xml": "failed"}, []), ran.text
    assert "BrokenTest.java" in ran.tests["pom.xml"]["attempts"][0]["message"]


def test_wrong_usage_is_named(new_shop):
    shop = new_shop("mvn")
    (shop.path / "target/test-classes").mkdir(parents=True)
    for args, env, cause in [
        ([], {"PATH": "/nowhere"}, "cannot find mvn"),
        ([], {"JAVA_HOME": "/nowhere"}, "JAVA_HOME"),
        (["--", "deploy"], {}, "would publish"),
        (["--", "--no-such-option"], {}, "Maven refused its arguments"),
        (["--", "surefire:test", "-N", "-Dsurefire.version=2.12.4"], {}, "2.22 or later"),
    ]:
        ran, _ = shop.run(*args, **env)
        assert (ran.status, cause in ran.text, "Traceback" in ran.text) == (2, True, False), ran.text
    ran, _ = shop.run("NoSuchTest", "--", "-N")
    assert (ran.status, "no test class matches NoSuchTest" in ran.text) == (5, True), ran.text
