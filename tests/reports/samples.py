"""Records that look like real runs, with their logs written to a folder."""

import random
from datetime import date

from msgspec.structs import replace

from jenkins_resilient.model import Finding, FindingKind, Insights, Outcome, Phase, QuarantineEntry, Tier
from tests.reports.records import OUTLOOK, START, failed, logged, passed, record, result, skipped

STACK = """    def test_checkout(client):
        order = client.post("/orders", json={"sku": "A-1"})
>       assert order.json()["state"] == "paid"
E       AssertionError: assert 'pending' == 'paid'

tests/test_a.py:41: AssertionError"""
MESSAGE = "AssertionError: assert 'pending' == 'paid'"


def scheduled(tests, slots, shards=0):
    """First attempts side by side, then retries one at a time."""
    free = {(shard + bool(shards), slot + 1): START for shard in range(shards or 1) for slot in range(slots)}

    def place(attempt, lane):
        started, free[lane] = free[lane], free[lane] + attempt.seconds
        return replace(attempt, started=started, shard=lane[0], slot=lane[1])

    firsts = [[place(first, min(free, key=free.get)) for first in test.attempts[:1]] for test in tests]
    lane = min(free)
    free[lane] = max(free.values())
    return [
        replace(test, attempts=(*first, *(place(retry, lane) for retry in test.attempts[1:])))
        for test, first in zip(tests, firsts, strict=True)
    ]


def large(out, size, failing):
    """A suite in which the first `failing` tests fail twice, and one in a hundred of the others is flaky."""
    rng = random.Random(1)
    failure = logged(out, failed(MESSAGE, detail=STACK * 4), b"GET /orders/17 200\n" * 100)
    tests = []
    for number in range(size):
        first = passed(seconds=rng.lognormvariate(-1, 1))
        attempts = [failure, failure] if number < failing else [failure, first] if number % 100 == 99 else [first]
        tests.append(result(f"test_an_order_is_paid_and_shipped[customer-{number}]", *attempts))
    recent = {test.id: "P" * 45 + "KPPPF" for test in tests if test.failures}
    return record(*scheduled(tests, 8), max_attempts=10, slots=8, outlook=OUTLOOK, insights=Insights(recent=recent))


def eventful(out, shards=0):
    """A red run with something for every part of the reports."""

    def failure(name, number, message=MESSAGE, **fields):
        attempt = failed(message, **{"detail": STACK, "position": 41, "seconds": 1.5} | fields)
        return logged(out, attempt, b"POST /orders 201\nGET /orders/17 200\n", name, number)

    rng = random.Random(2)
    refused = {"phase": Phase.SETUP, "position": 0, "detail": "E   ConnectionRefusedError: port 5432"}
    notable = [
        result(
            "test_checkout",
            failure("checkout", 1, "ConnectionRefusedError: port 5432", **refused),
            failure("checkout", 2, url="https://jenkins.example/job/worker/7/"),
            failure("checkout", 3),
        ),
        result("test_refund", failure("refund", 1), passed()),
        result("test_export", failure("export", 1, "timed out", outcome=Outcome.TIMED_OUT, learned=True), passed()),
        result("test_search", failure("search", 1), failure("search", 2), quarantined=True),
        result("test_windows_paths", skipped("needs Windows")),
        result("test_leap_second", skipped("known fault", expected=True)),
    ]
    quiet = [result(f"test_price[{number}]", passed(seconds=rng.lognormvariate(-1, 1))) for number in range(200)]
    checkout, refund, export, search = (test.id for test in notable[:4])
    findings = (
        Finding(FindingKind.NEWLY_FLAKY, refund, "flaked after 29 clean runs"),
        Finding(FindingKind.DRIFTING, export, "now takes 9.1 s, up from 3.0 s"),
        Finding(FindingKind.QUARANTINE_CANDIDATE, checkout, "flaked in 6 of 30 runs"),
        Finding(FindingKind.RELEASE_CANDIDATE, quiet[0].id, "passed its last 20 runs"),
    )
    recent = {checkout: "PPKPP" * 5 + "PKPFF", refund: "P" * 29 + "K", search: "PKFKPSPKKF"}
    return record(
        *scheduled([*quiet[:90], *notable, *quiet[90:]], 4, shards),
        slots=4 * (shards or 1),
        seconds=41.0,
        outlook=OUTLOOK,
        tier=Tier.DAILY,
        left_out=310,
        notices=("The nightly tests last ran 4 days ago.",),
        quarantine=(QuarantineEntry(search, "index is rebuilt late", date(2023, 11, 10), 3),),
        insights=Insights(findings, recent, 206, 310),
    )
