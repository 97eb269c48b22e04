"""Causes of failures, and the waiting for an outage to pass."""

from random import Random

import pytest

from jenkins_resilient.model import Attempt, Isolation, Outcome, Verdict
from jenkins_resilient.policy.causes import by_cause, cause_of, disturbance_in
from tests.policy.making import recorded
from tests.policy.timing import Timeline, suite

REFUSED = "ConnectionRefusedError: [Errno 111] Connection refused"


def failure(message, detail=""):
    return Attempt(Outcome.FAILED, 1.0, message=message, detail=detail)


def down(seconds, tests=range(100)):
    return lambda test, _, now: REFUSED if test in tests and now < seconds else None


def quick(_):
    return 0.01


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("assert 3 == 41\n  where 3 = f()", "assert 7.5 == 2"),
        ("<Cart at 0x7f12ab> is empty", "<Cart at 0x55c0de> is empty"),
        ("no order 0b8f6c1e-2f7a-4b43-9d55-0e1c7a9f3b21", "no order dcba6c1e-aaaa-4b43-9d55-0e1c7a9f3bff"),
        ("cannot open '/tmp/jr-x1/slot1/a.db'", "cannot open '/tmp/jr-zz/slot2/a.db'"),
        ("dial tcp 127.0.0.1:4312: refused after 12ms", "dial tcp 10.1.1.7:80: refused after 3ms"),
    ],
)
def test_a_cause_leaves_out_what_varies(one, other):
    assert cause_of(failure(one)) == cause_of(failure(other)) != cause_of(failure("KeyError: 'price'"))


@pytest.mark.parametrize(
    ("message", "detail", "disturbance"),
    [
        ("ConnectionRefusedError", "", "connection refused"),
        ("curl: (7) Failed to connect to db port 80", "", "connection refused"),
        ("no context", "Caused by: java.net.ConnectException: no", "connection refused"),
        ("read ECONNRESET", "", "connection reset"),
        ("HTTP Error 503: busy", "", "service unavailable"),
        ("assert 503 == 200", "", "service unavailable"),
        ("expected: <200> but was: <502>", "", "service unavailable"),
        ("context deadline exceeded", "", "timeout"),
        ("TypeError: f() got an unexpected keyword argument 'timeout'", "", ""),
        ("assert 503 == 17", "", ""),
        ("error in cart.go:503: wrong sum", "", ""),
        ("assert 1 == 2", "    except ConnectionRefusedError:\nE   assert 1 == 2", ""),
    ],
)
def test_what_looks_like_the_environment(message, detail, disturbance):
    assert disturbance_in(failure(message, detail)) == disturbance


@pytest.mark.parametrize("sessions", [True, False])
@pytest.mark.parametrize("slots", [1, 4])
@pytest.mark.parametrize("terms", [{}, {"max_failures": 1}, {"shared_environment": True}])
@pytest.mark.parametrize("seconds", [3, 20, 90])
def test_an_outage_is_ridden_out_and_is_no_flake(sessions, slots, terms, seconds):
    run = Timeline(suite(200, sessions=sessions, **terms), slots, down(seconds), quick)
    assert run.record.green
    assert run.now < 2 * seconds + 8
    assert [(cause.text, cause.outage) for cause in by_cause(run.record.tests)] == [("connection refused", True)]
    assert {past.marks for past in recorded(run.record).tests.values()} == {b"P"}


@pytest.mark.parametrize("terms", [{"k": 2}, {"k": 3}, {"isolation": Isolation.FILE}])
def test_few_attempts_are_not_used_up_before_the_deadline(terms):
    assert Timeline(suite(6, **terms), 2, down(95), quick).record.green


def test_a_test_with_another_message_does_not_use_up_its_attempts_meanwhile():
    run = Timeline(suite(60), 2, lambda test, _, now: (REFUSED if test else "wrong") if now < 20 else None, quick)
    assert run.record.green


@pytest.mark.parametrize("slots", [1, 4])
def test_a_refusal_that_stays_is_red_within_two_minutes(slots):
    run = Timeline(suite(200, sessions=True), slots, down(10**6), quick)
    assert (run.record.counts[Verdict.FAILED], 100 < run.now < 110) == (100, True)


def test_a_few_refusals_are_not_waited_for():
    run = Timeline(suite(200), 2, down(10**6, range(4)), quick)
    assert (run.record.counts[Verdict.FAILED], run.now < 10) == (4, True)


@pytest.mark.parametrize("seconds", [0.06, 0.075, 0.09, 0.3])
def test_the_end_of_an_outage_does_not_make_a_session_look_spoiled(seconds):
    run = Timeline(suite(200, sessions=True), 1, down(seconds), quick)
    assert (run.record.green, run.sessions) == (True, [1])


def test_tests_that_each_time_out_now_and_then_are_flakes():
    def runs():
        for seed in range(20):
            draw = Random(seed).random
            yield Timeline(suite(200, sessions=True), 8, lambda *_, draw=draw: "timed out" * (draw() < 0.05)).record

    assert all(test.flaked for record in runs() for test in record.tests if test.verdict is Verdict.FLAKY)
