"""What jobs prove when they end in ways that are slow to bring about with a real JVM."""

import json
import time
from pathlib import Path

import pytest

from jenkins_resilient.frameworks.maven import reading
from jenkins_resilient.frameworks.maven.forks import Execution, Fork
from jenkins_resilient.frameworks.maven.holders import Namer
from jenkins_resilient.frameworks.maven.journal import Event
from jenkins_resilient.frameworks.maven.naming import Register, xml_names
from jenkins_resilient.frameworks.protocol import Ended

DONE = {"kind": "done", "unit": -1}
AGAIN = {"kind": "begin", "unit": -1, "again": True}
ERROR = {"kind": "fault", "unit": -1, "detail": "the engine broke"}


def holders_of(*classes, provider="JUnit4"):
    properties = {f"tc.{index}": name for index, name in enumerate(classes)}
    properties["providerConfiguration"] = f"{provider}Provider"
    fork = Fork(Execution("/shop", "shop:shop", "default-test", "3.5.4"), Path(), (), "", {}, (), properties)
    return list(Namer(Path("/shop")).classes(fork))


def ran(name, outcome, unit=0, label=None, key=None):
    test = {"unit": unit, "owner": "AB"[unit], "name": name, "method": name.partition("[")[0]}
    test |= {"key": key or f"{unit}{name}", "label": label or name}
    return [{"kind": "start", **test}, *[{"kind": "end", "outcome": outcome, **test}] * bool(outcome)]


def whole(unit, *events):
    return [{"kind": "open", "unit": unit}, *events, {"kind": "close", "unit": unit}]


@pytest.fixture
def read(tmp_path):
    register = Register()

    def read(events, classes="A", case=None, status=0, tail="", output=b"", provider="JUnit4"):
        holders = holders_of(*classes, provider=provider)
        cases = [case] if case else [holder.case() for holder in holders]
        (tmp_path / "events").write_text("".join(json.dumps(event) + "\n" for event in events) + tail)
        (tmp_path / "output").write_bytes(output)
        return reading.Reader(tmp_path, Ended(status, tmp_path / "output", 1.0), len(cases), register).read(
            cases, holders
        )

    return read


def outcomes(readings):
    return {each.case.id: each.attempt.outcome for reading in readings for each in (reading, *reading.parts)}


def test_a_dead_jvm_is_charged_to_the_test_in_hand_and_later_classes_stay_owed(read):
    events = [*whole(0, *ran("a", "passed")), *ran("b", None, 1)]
    assert outcomes(read(events, "ABC", status=-9, tail='{"kind":"en')) == {
        "A": "passed",
        "A::a": "passed",
        "B": "crashed",
        "B::b": "crashed",
    }


@pytest.mark.parametrize(("ending", "status"), [([], 0), ([DONE], 1)])
def test_a_jvm_that_dies_outside_any_class_is_no_pass(read, ending, status):
    assert outcomes(read([*whole(0, *ran("a", "passed")), *ending], "AB", status=status))["A"] == "crashed"


def test_a_batch_that_fails_before_its_first_class_blames_none_of_them(read):
    assert read([ERROR, DONE], "AB") == []
    assert outcomes(read([ERROR, DONE], "A")) == {"A": "failed"}


def test_an_error_after_the_last_class_fails_every_class(read):
    assert outcomes(read([*whole(0), *whole(1), ERROR, DONE], "AB")) == {"A": "failed", "B": "failed"}


def test_a_jvm_that_said_nothing_proves_nothing(read):
    assert read([]) == []


def test_a_class_whose_retry_runs_no_test_has_not_passed(read):
    assert outcomes(read([AGAIN, *whole(0, *ran("a", "skipped")), DONE]))["A"] == "skipped"


@pytest.mark.parametrize(
    ("retry", "expected"),
    [
        ([], None),
        (ran("other", "passed"), None),
        ([*ran("a[x]", "passed"), *ran("a[y]", "failed")], "passed"),
        ([*ran("a[x]", "failed"), *ran("a[y]", "passed")], "failed"),
        ([*ran("a[x]", "passed", key="1"), *ran("a[x]", "failed", key="2")], "failed"),
        ([*ran("a[x]", "passed"), {"kind": "fault", "unit": 0, "detail": "@AfterClass"}], "failed"),
        ([*ran("a[random 1]", "passed"), *ran("a[random 2]", "passed")], "passed"),
        ([*ran("a[random 1]", "passed"), *ran("a[random 2]", "failed")], "failed"),
        ([*ran("a[random 1]", "passed"), *ran("a[random 2]", "skipped")], "skipped"),
    ],
)
def test_a_retry_passes_only_if_that_very_test_did(read, retry, expected):
    (first,) = read([*whole(0, *ran("a[x]", "failed")), DONE])
    readings = read([AGAIN, *whole(0, *retry), DONE], case=first.parts[0].case)
    assert outcomes(readings).get("A::a[x]") == expected


def test_rows_that_change_places_when_their_class_runs_again_keep_their_results_apart(read):
    first = [*ran("a[1]", "failed", label="red"), *ran("a[2]", "passed", label="blue")]
    second = [*ran("a[1]", "passed", label="blue"), *ran("a[2]", "failed", label="red")]
    read([*whole(0, *first), DONE], provider="JUnitPlatform")
    found = outcomes(read([AGAIN, *whole(0, *second), DONE], provider="JUnitPlatform"))
    assert found == {"A": "passed", "A::a[1]": "failed", "A::a[2]": "passed"}


def test_twins_are_numbered_and_neither_passes_for_the_other(read):
    twins = [*ran("a", "passed", key="1"), *ran("a", "failed", key="2")]
    assert outcomes(read([*whole(0, *twins), DONE])) == {"A": "passed", "A::a": "passed", "A::a #2": "failed"}
    assert outcomes(read([AGAIN, *whole(0, *twins), DONE]))["A::a"] == "failed"


def test_a_long_output_loses_whole_lines_from_its_middle(read, monkeypatch):
    monkeypatch.setattr(reading, "MOST_OUTPUT_BYTES", 100)
    output = b"".join(b"line %03d\n" % number for number in range(100))
    start, end = ran("a", "passed")
    (found,) = read([*whole(0, start, end | {"at": len(output)}), DONE], output=output)
    lines = found.parts[0].output.splitlines()
    assert (lines[0], lines[-1]) == ("line 000", "line 099")
    assert [line for line in lines if len(line) != 8] == ["[... 811 bytes left out ...]"]


def test_a_nested_class_goes_with_the_listed_class_around_it():
    holders = holders_of("A$In$Most", "A", "A$In", "AB", "C$In")
    assert [holder.classes for holder in holders] == [("A", "A$In", "A$In$Most"), ("AB",), ("C$In",)]


@pytest.mark.parametrize(
    ("version", "phrased", "expected"),
    [
        ("2.22.2", False, ("Cart(x)", "adds")),
        ("3.0.0-M5", False, ("Cart(x)", "adds(int)")),
        ("3.5.4", False, ("The cart", "adds(int)")),
        ("3.6.1", False, ("Cart$In(x)", "adds(int)")),
        ("3.2.5", True, ("The cart(x)", "It adds")),
    ],
)
def test_names_follow_the_version_of_surefire(version, phrased, expected):
    execution = Execution("", "", "", version, suffix="x", phrased_class=phrased, phrased_method=phrased)
    names = {"source": "Cart", "source_text": "The cart", "qualified": "Cart$In", "name_text": "It adds"}
    assert xml_names(execution, Event("end", 0, name="adds(int)", **names)) == expected


@pytest.mark.parametrize("jump", [-3600, 3600])
def test_a_wall_clock_that_is_set_does_not_stretch_the_test_that_killed_its_jvm(read, jump):
    began = round((time.time() - jump) * 1000)
    events = [{"kind": "open", "unit": 0, "time": began}, ran("a", None)[0] | {"time": began + 200}]
    (found,) = read(events, status=-9)
    assert 0 <= found.parts[0].attempt.seconds <= 0.8
