"""Causes of failures, and the waiting for an outage to pass."""

from datetime import date

import pytest

from jenkins_resilient.model import Attempt, Outcome, QuarantineEntry, Verdict
from jenkins_resilient.policy.causes import by_cause, cause_of, disturbance_in
from tests.policy.world import PASS, World, suite

REFUSED = "ConnectionRefusedError: [Errno 111] Connection refused"


def failure(message, detail=""):
    return Attempt(Outcome.FAILED, 1.0, message=message, detail=detail)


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
        ("Page.goto: net::ERR_CONNECTION_REFUSED at http://shop/", "", "connection refused"),
        ("page.goto: NS_ERROR_NET_RESET", "", "connection reset"),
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


def outage(seconds, tests=200, affected=100, slots=2, message=REFUSED, **terms):
    def behave(execution):
        return failure(message) if int(execution.id[1:]) < affected and execution.start < seconds else PASS

    return World(suite(tests, **terms), behave, slots, lambda _: 0.01).run()


@pytest.mark.parametrize("slots", [1, 2, 40])
@pytest.mark.parametrize("shared_environment", [False, True])
def test_an_outage_is_waited_for_and_is_no_flake(slots, shared_environment):
    world = outage(150 if slots == 1 else 90, slots=slots, shared_environment=shared_environment)
    flaky = [test for test in world.record.tests if test.verdict is Verdict.FLAKY]
    assert world.record.green and len(flaky) > 30
    assert all(test.met_outage and not test.flaked for test in flaky)
    assert [(cause.text, cause.outage) for cause in by_cause(flaky)] == [("connection refused", True)]


def test_no_last_attempt_is_used_before_patience_is():
    assert outage(100, tests=8, affected=8, k=3).record.green


def test_an_outage_that_stays_is_red_within_two_minutes_of_the_first_attempts():
    world = outage(1e9, slots=100)
    assert not world.record.green and world.now < 3 + 120


def test_other_words_only_shorten_the_wait():
    world = outage(1e9, slots=100, message="assert 1 == 2")
    assert not world.record.green and world.now < 20


def test_tests_that_each_time_out_now_and_then_are_flakes():
    world = World(suite(100), lambda each: failure("timed out") if each.number == 1 else PASS, 4).run()
    assert all(test.flaked for test in world.record.tests)


def test_a_failure_in_quarantine_is_not_waited_for():
    plan = suite(500, quarantine=(QuarantineEntry("t0", "its service is gone", date.min, 7),))
    world = World(plan, lambda each: failure(REFUSED) if each.id == "t0" else PASS, seconds=lambda _: 0.001).run()
    assert world.record.green and world.now < 10
