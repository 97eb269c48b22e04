"""Real Gradle. A build takes long, so each test here makes few and checks many rules on them."""

import psutil
import pytest

from jenkins_resilient.frameworks.gradle import split_arguments
from tests.frameworks.jvm import shop as expected
from tests.frameworks.jvm.shop import by_id, having

SERVICE = """
project(':junit4') {
    def log = rootProject.file('log')
    tasks.register('start') { doLast { log << 'start ' } }
    tasks.register('stop') { doLast { log << 'stop ' } }
    tasks.register('audit') { mustRunAfter test; doLast { throw new GradleException('the audit has failed') } }
    test { dependsOn 'start'; finalizedBy 'stop' }
    apply plugin: 'maven-publish'
}
"""


def left_behind(shop):
    """The processes that have this project's trace in their environment, as a daemon that jr started would."""
    processes = psutil.process_iter(["environ"])
    return [each for each in processes if (each.info["environ"] or {}).get("TRACE") == str(shop.path / "trace")]


def test_flaky_tests_of_every_framework_are_retried_into_a_green_build(new_shop):
    shop = new_shop("gradle")
    shop.write("jupiter/src/main/java/shop/Covered.java", "package shop; class Covered {}")
    ran, trace = shop.run(UNWANTED="1")
    expected.each_test_has_its_own_verdict(
        ran, {"PriceSpec::rounds #price::rounds odd", "StoriesTest::Guests::checks out"}
    )
    expected.only_failures_run_again(trace)
    expected.the_projects_configuration_holds(ran, trace)
    expected.evidence_is_each_tests_own(ran)
    expected.the_report_is_in_the_tools_place(shop.path / "junit4/build/test-results/test")
    assert [name for name, _, _ in trace].count("member pays") == 1, "a scenario ran for its namesake"
    assert (shop.path / "jupiter/build/reports/jacoco/test/jacocoTestReport.xml").exists()
    reproduce = by_id(ran)["RegionIT@south::ships"]["reproduce"]
    assert reproduce == "gradle :jupiter:south --rerun --tests shop.RegionIT.ships"
    assert not left_behind(shop)


def test_a_check_in_a_test_listener_hears_the_verdicts_and_gates(new_shop):
    shop = new_shop("gradle")
    check = """
        project(':junit4').tasks.withType(Test).configureEach {
            def said = []
            onOutput { test, event -> said << event.message.trim() }
            afterSuite { suite, result ->
                if (!suite.parent) throw new GradleException("only ${result.successfulTestCount} have passed: $said")
            }
        }
    """
    shop.write("build.gradle", (shop.path / "build.gradle").read_text() + check)
    ran, _ = shop.run("--", ":junit4:test", "--tests", "TillTest.opens*")
    assert (ran.status, ran.verdicts) == (1, {"opens": "flaky", "opensAgain": "passed", "build.gradle": "failed"})
    assert "only 2 have passed: [opening]" in ran.log("build.gradle")


def test_a_task_with_its_own_way_to_run_tests_is_refused(new_shop):
    shop = new_shop("gradle")
    task = """
        abstract class Audited extends Test {
            @TaskAction void audit() { throw new GradleException('the audit has failed') }
        }
        project(':junit4').tasks.register('audited', Audited) {
            testClassesDirs = project.sourceSets.test.output.classesDirs
            classpath = project.sourceSets.test.runtimeClasspath
        }
    """
    shop.write("build.gradle", (shop.path / "build.gradle").read_text() + task)
    ran, trace = shop.run("--", ":junit4:audited")
    assert (ran.status, "of type Audited" in ran.text, trace) == (2, True, []), ran.text


def test_no_cache_answers_for_a_test_and_the_rest_of_the_build_gates(new_shop):
    shop = new_shop("gradle")
    shop.write("build.gradle", (shop.path / "build.gradle").read_text() + SERVICE)
    tasks = ["--attempts=2", "--", ":junit4:test", "--tests", "TillTest.opens*", "audit"]
    ran, _ = shop.run(*tasks)
    assert (ran.status, ran.verdicts) == (1, {"opens": "flaky", "opensAgain": "passed", "build.gradle": "failed"})
    assert "the audit has failed" in ran.tests["build.gradle"]["attempts"][0]["message"]

    # Nothing has changed, and the configuration comes from the cache.
    ran, _ = shop.run(*tasks, BROKEN="1")
    assert (ran.status, having("failed", ran), len(ran.tests)) == (1, {"TillTest::opens"}, 2), ran.text
    assert (shop.path / "log").read_text().split() == ["start", "stop"] * 2

    ran, trace = shop.run("--", ":junit4:test", ":junit4:publish")
    assert (ran.status, "would publish" in ran.text, trace) == (2, True, []), ran.text


@pytest.mark.parametrize(
    ("arguments", "tasks"),
    [
        ("-x lint -Pfast --max-workers 2", {}),
        ("test --tests A --tests=B -p sub check", {"test": ["A", "B"], "check": []}),
    ],
)
def test_the_value_of_an_option_is_no_task(arguments, tasks):
    assert split_arguments(arguments.split())[0] == tasks
