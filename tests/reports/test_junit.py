import pytest
from lxml import etree
from msgspec.structs import replace

from jenkins_resilient.errors import InfrastructureError
from jenkins_resilient.model import Case, Outcome, Phase, Problem
from tests.reports.records import failed, logged, passed, record, result, skipped, write


@pytest.fixture
def junit(tmp_path):
    return lambda *tests, **fields: etree.parse(write(tmp_path, record(*tests, **fields)) / "junit.xml").getroot()


def marks(case):
    return [child.tag for child in case if child.tag not in ("properties", "system-out")]


def test_a_flaky_test_passes_with_each_failure_attached_and_says_so_first(junit, tmp_path):
    first = logged(tmp_path, failed("refused"), b"dialling\n")
    second = failed("killed", Outcome.CRASHED)
    (case,) = junit(result("a", first, second, logged(tmp_path, passed(), b"x" * 5000, number=3))).iter("testcase")
    assert marks(case) == ["flakyFailure", "flakyFailure"]
    retry = case.find("flakyFailure")
    assert (retry.get("message"), retry.get("type")) == ("refused", "failed")
    assert (retry.findtext("stackTrace"), retry.findtext("system-out")) == ("the stack\nE   refused", "dialling\n")
    assert case.findtext("system-out").startswith("FLAKY: passed on attempt 3\nAttempt 1 failed: refused\n  logs/")
    assert case.get("time") == "0.250"


def test_the_failure_is_the_attempt_that_got_furthest(junit):
    attempts = failed("early", phase=Phase.SETUP), failed("late", position=9), failed("middle", position=4)
    (case,) = junit(result("a", *attempts)).iter("testcase")
    assert marks(case) == ["failure", "rerunFailure", "rerunFailure"]
    assert case.find("failure").get("message") == "late (failed at different points; this attempt got furthest)"
    assert [retry.get("message") for retry in case.iter("rerunFailure")] == ["early", "middle"]


@pytest.mark.parametrize("phase", [Phase.COLLECT, Phase.SETUP, Phase.TEARDOWN])
def test_a_failure_outside_the_body_is_an_error_as_in_pytest(junit, phase):
    assert marks(junit(result("a", failed(phase=phase))).find(".//testcase")) == ["error"]


def test_quarantine_turns_a_failure_into_a_skip_with_evidence_but_excuses_no_missing_result(junit):
    excused, missing = junit(
        result("a", failed("boom"), failed("boom"), quarantined=True), result("b", quarantined=True, note="lost")
    ).iter("testcase")
    assert marks(excused) == ["skipped", "rerunFailure"]
    assert excused.find("skipped").get("message") == "failed in quarantine: boom"
    assert "the stack" in excused.findtext("skipped")
    assert missing.find("error").get("message") == "not run: lost"


def test_a_flaky_test_that_gates_is_a_failure_unless_a_learned_limit_made_it_flaky(junit):
    cut_short = failed(outcome=Outcome.TIMED_OUT, learned=True)
    own, ours = junit(result("a", failed(), passed()), result("b", cut_short, passed()), fail_on_flaky=True)[0]
    assert (marks(own), marks(ours)) == (["failure"], ["flakyFailure"])
    assert own.find("failure").get("message").startswith("flaky, which fails this run")


def test_skips_and_expected_failures_are_written_as_pytest_writes_them(junit):
    skip, xfail = junit(result("a", skipped("no db")), result("b", skipped("bug 7", expected=True))).iter("skipped")
    assert skip.attrib == {"type": "pytest.skip", "message": "no db"}
    assert (xfail.attrib, xfail.text) == ({"type": "pytest.xfail", "message": "bug 7"}, None)


def test_a_problem_is_an_error_case_and_an_abort_is_the_only_one(junit):
    problems = (Problem("shard 2 is missing", "run it"),)
    (error,) = junit(result("a", passed()), problems=problems).iter("error")
    assert error.get("message") == "shard 2 is missing"
    (error,) = junit(result("a", passed()), problems=problems, aborted=15).iter("error")
    assert error.text == "The run was aborted by SIGTERM; its results are partial\nshard 2 is missing"


def test_forbidden_characters_are_spelled_as_pytest_spells_them(junit):
    case = junit(result("a[\x1b\x00\x7f\ufffe\n<é>]", passed(properties=(("k\x01", "v\x02"),)))).find(".//testcase")
    assert case.get("name") == "a[#x1B#x00#x7F#xFFFE\n<é>]"
    assert case.find("properties/property").attrib == {"name": "k#x01", "value": "v#x02"}


@pytest.mark.parametrize(
    ("case", "names"),
    [
        (Case("x", classname="a.B", name="c", suite="S"), ("S", "a.B", "c")),
        (Case("x", classname="", name="tests.test_broken", suite="pytest"), ("pytest", "", "tests.test_broken")),
        (Case("src/cart.test.js::adds up"), ("pytest", "src.cart.test", "adds up")),
        (Case("checks/lint.sh"), ("pytest", "tests", "checks/lint.sh")),
    ],
)
def test_a_case_keeps_its_frameworks_names_or_takes_them_from_its_id(junit, case, names):
    (suite,) = junit(replace(result("a", passed()), id=case.id, case=case))
    assert (suite.get("name"), suite[0].get("classname"), suite[0].get("name")) == names


def test_a_container_that_its_tests_speak_for_is_no_case(junit):
    assert junit(result("a", passed()), containers=(result("file", passed()),)).get("tests") == "1"


def test_huge_output_keeps_its_start_and_its_end(junit, tmp_path):
    attempt = logged(tmp_path, failed(), b"start\xff\n" + b"noise\n" * 500_000 + b"end\n")
    output = junit(result("a", attempt)).findtext(".//system-out")
    assert len(output) < 40_000
    assert "start\ufffd\n" in output
    assert output.endswith("noise\nend\n")


def test_a_mass_failure_shares_one_allowance_of_evidence(tmp_path):
    attempt = logged(tmp_path, failed(detail="frame\n" * 1000), b"noise\n" * 10_000)
    write(tmp_path, record(*(result(f"t{number}", attempt, attempt) for number in range(1000))))
    assert (tmp_path / "junit.xml").stat().st_size < 20_000_000


def test_a_log_outside_the_output_folder_is_not_read(tmp_path):
    (tmp_path / "private").write_text("not for reports")
    tests = [result(log, failed(log=log)) for log in ("../private", "logs/../../private", str(tmp_path / "private"))]
    out = write(tmp_path / "out", record(*tests))
    assert not any("not for reports" in (out / name).read_text() for name in ("junit.xml", "report.html"))


def test_the_copy_is_identical_and_failing_to_write_it_costs_no_other_report(tmp_path):
    run = record(result("a", passed()))
    out = write(tmp_path / "one", run, tmp_path / "new/copy.xml")
    assert (tmp_path / "new/copy.xml").read_bytes() == (out / "junit.xml").read_bytes()
    with pytest.raises(InfrastructureError, match="cannot write"):
        write(tmp_path / "two", run, out / "junit.xml/copy.xml")
    assert {file.name for file in (tmp_path / "two").iterdir()} == {file.name for file in out.iterdir()}
