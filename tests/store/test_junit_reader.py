import pytest

from jenkins_resilient.errors import UsageError
from jenkins_resilient.store.junit_reader import fold, parse_report

FAILS = '<testcase classname="c" name="t"><failure message="no">stack</failure></testcase>'
PASSES = '<testcase classname="c" name="t" time="2"/>'
OTHER = '<testcase classname="c" name="other"/>'


def read(xml):
    return fold(parse_report(xml if isinstance(xml, bytes) else xml.encode(), "report.xml"))


def verdicts(xml):
    return {test.id: test.verdict for test in read(xml)}


def only(inside="", attributes=""):
    (test,) = read(f'<testsuite name="s"><testcase name="t" {attributes}>{inside}</testcase></testsuite>')
    return test


@pytest.mark.parametrize(
    ("inside", "attributes", "verdict", "outcomes"),
    [
        ("", "", "passed", "passed"),
        ("<error/>", "", "failed", "failed"),
        ("<skipped/>", "", "skipped", "skipped"),
        ("", 'status="notrun"', "skipped", "skipped"),
        ("", 'status="fail"', "failed", "failed"),
        ("<skipped/><failure/><error/>", "", "failed", "failed"),
        ("<flakyFailure/><flakyError/>", "", "flaky", "failed failed passed"),
        ("<failure/><rerunError/>", "", "failed", "failed failed"),
        ("<skipped/><rerunFailure/>", "", "failed", "failed skipped"),
    ],
)
def test_a_case_has_the_attempts_that_its_element_shows(inside, attributes, verdict, outcomes):
    test = only(inside, attributes)
    assert (test.verdict, [attempt.outcome for attempt in test.attempts]) == (verdict, outcomes.split())


def test_messages_stacks_and_output_stay_with_their_own_attempt():
    xml = b"""<testsuite name="s"><system-out>shared</system-out><testcase name="t">
        <failure message="first">one</failure><system-out>out</system-out><system-err>err</system-err>
        <rerunFailure><stackTrace>two\nlines</stackTrace><system-out>again</system-out></rerunFailure>
    </testcase></testsuite>"""
    report = parse_report(xml, "")
    (entry,) = report.entries
    assert [(each.message, each.detail) for each in entry.attempts] == [("first", "one"), ("two", "two\nlines")]
    assert entry.output == "out\nerr"


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("1.5", 1.5), ("1,5", 1.5), ("0,012", 0.012), ("2,503.1", 2503.1), ("2.503,1", 2503.1), (" 3 ", 3), ("1e-3", 1e-3)]
    + [(unknown, 0) for unknown in ("", "-4", "NaN", "inf", "soon", "1,234")],
)
def test_a_duration_is_read_or_left_unknown_but_never_guessed(text, seconds):
    assert only(attributes=f'time="{text}"').attempts[0].seconds == seconds


def test_a_repeated_name_is_a_rerun_where_the_suite_counts_it_once():
    assert verdicts(f'<testsuite tests="2">{FAILS}{OTHER}{PASSES}</testsuite>')["c::t"] == "flaky"


@pytest.mark.parametrize("count", ['tests="2"', ""])
def test_a_repeated_name_is_two_tests_where_nothing_shows_a_rerun(count):
    assert verdicts(f"<testsuite {count}>{FAILS}{PASSES}</testsuite>") == {"c::t": "failed", "c::t #2": "passed"}


def test_one_name_in_two_suites_is_two_tests():
    xml = f'<testsuites><testsuite tests="1">{FAILS}</testsuite><testsuite tests="1">{PASSES}</testsuite></testsuites>'
    assert verdicts(xml) == {"c::t": "failed", "c::t #2": "passed"}


def test_a_go_test_that_failed_and_passed_is_flaky_in_any_order():
    go = '<properties><property name="go.version" value="go1.22"/></properties>'
    assert verdicts(f'<testsuite tests="2">{go}{PASSES}{FAILS}</testsuite>') == {"c::t": "flaky"}


def test_pytest_counts_a_test_once_when_its_bare_repeats_are_failed_attempts():
    assert verdicts(f'<testsuite name="pytest" tests="1">{PASSES}{PASSES}</testsuite>') == {"c::t": "flaky"}
    assert set(verdicts(f'<testsuite name="pytest" tests="2">{PASSES}{PASSES}</testsuite>').values()) == {"passed"}


def test_a_missing_classname_is_the_class_or_else_the_nearest_suite():
    cases = '<testcase name="t"/><testcase name="t" class="C"/>'
    xml = f'<testsuite name="a"><testsuite name="b">{cases}</testsuite></testsuite>'
    assert list(verdicts(xml)) == ["b::t", "C::t"]


def test_an_error_of_the_suite_itself_is_a_failed_test():
    assert verdicts('<testsuite name="s"><error message="no start"/></testsuite>') == {"s::<init>": "failed"}


@pytest.mark.parametrize(
    "saved",
    [
        lambda xml: b"\xef\xbb\xbf" + xml.encode(),
        lambda xml: b"\r\n\r\n" + xml.encode(),
        lambda xml: xml.replace("UTF-8", "UTF-16").encode("utf-16"),
        lambda xml: xml.replace("UTF-8", "ISO-8859-1").encode("latin-1"),
        lambda xml: xml.replace("<testsuite", '<testsuite xmlns="urn:x"').encode(),
        lambda xml: xml.replace("testcase", "TestCase").replace("classname", "className").encode(),
        lambda xml: xml.replace("<testcase", "<!-- note --><?pi?><testcase").encode(),
    ],
)
def test_a_report_reads_alike_however_it_was_saved(saved):
    xml = f'<?xml version="1.0" encoding="UTF-8"?><testsuite name="é">{FAILS}<testcase name="ü"/></testsuite>'
    assert verdicts(saved(xml)) == {"c::t": "failed", "é::ü": "passed"}


@pytest.mark.parametrize("stamp", ["2021-01-01T01:00:00+01:00", "2021-01-01T00:00:00", "Fri, 01 Jan 2021 00:00:00 GMT"])
def test_time_stamps_are_utc_unless_they_say_otherwise(stamp):
    assert parse_report(f'<testsuite timestamp="{stamp}"/>'.encode(), "").started == 1609459200


def test_an_external_entity_is_never_resolved(tmp_path):
    (private := tmp_path / "private.txt").write_text("kept private")
    xml = f'<!DOCTYPE testsuite [<!ENTITY e SYSTEM "{private.as_uri()}">]><testsuite>{FAILS}</testsuite>'
    with pytest.raises(UsageError, match="entities") as refusal:
        read(xml.replace("stack", "&e;"))
    assert "kept private" not in str(refusal.value)


@pytest.mark.parametrize(
    ("xml", "cause"),
    [
        ("", "empty"),
        (f"<testsuite>{PASSES}", "line 1"),
        ("<project><name/></project>", "<project>"),
        ("<testsuite><testcase/></testsuite>", "no name"),
        ("<testsuite>" * 200 + PASSES + "</testsuite>" * 200, "nested"),
    ],
    ids=lambda value: value[:12],
)
def test_what_is_no_report_is_refused_by_name(xml, cause):
    with pytest.raises(UsageError, match=rf"report\.xml.*{cause}"):
        read(xml)
