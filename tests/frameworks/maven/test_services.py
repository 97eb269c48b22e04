"""Real Maven on projects/depot, whose two modules start their services in the same place."""

from tests.frameworks.maven.conftest import SHOP

DEPOT = SHOP.with_name("depot")


def test_each_modules_services_are_up_for_its_integration_tests_and_for_no_others(new_shop):
    depot = new_shop(DEPOT)
    ran, _ = depot.run("--attempts=2")
    assert ran.status == 0, ran.text
    assert {test["id"]: test["verdict"] for test in ran.results["tests"]} == {
        "north/ServiceIT::findsItsOwnService": "passed",
        "north/UnitTest::findsNoService": "passed",
        "south/ServiceIT::findsItsOwnService": "flaky",
        "south/UnitTest::findsNoService": "passed",
    }
    # The last to be built is up already. Its last attempt waits until all else has run.
    turns = ["north", "south", "north", "south"]
    assert (depot.path / "log").read_text().split() == [sign + name for name in turns for sign in "+-"]


def test_services_that_do_not_start_again_make_the_run_red_and_are_stopped(new_shop):
    depot = new_shop(DEPOT)
    ran, _ = depot.run("north/ServiceIT", "--", "-Donce")
    assert (ran.status, "north cannot start twice" in ran.text) == (3, True), ran.text
    assert not (depot.path / "service").exists()
