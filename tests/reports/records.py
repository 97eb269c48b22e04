"""Records for the reports to draw: built by hand, or at random from a seed."""

from datetime import date

from jenkins_resilient.errors import ExitStatus
from jenkins_resilient.events import Assignment
from jenkins_resilient.model import (
    Attempt,
    Case,
    Finding,
    FindingKind,
    Insights,
    Outcome,
    Phase,
    Problem,
    QuarantineEntry,
    RunEstimate,
    RunRecord,
    TestResult,
    Tier,
    Verdict,
)
from jenkins_resilient.reports.writing import write_reports
from jenkins_resilient.store.masking import Masker
from jenkins_resilient.store.outputs import OutputFolder

START = 1_700_000_000.0
OUTLOOK = RunEstimate(0.01, 0.004, 0.02, 0.9995, 0.996, 0.99997)
AWKWARD = [
    "plain",
    "[bold red]x[/] [/nothing] :smile:",
    "\x1b[31mred\x1b[0m \x1b]0;title\x07",
    "nul\x00 bell\x07 back\x08 return\r csi\x9b",
    "two\nlines",
    "</pre><script>alert(1)</script> & \"q\" 'q' ]]>",
    "$(touch x) {0} %s",
    "naïve 日本語 🎲 \u202e \ufffe",
]


def passed(**fields):
    return Attempt(Outcome.PASSED, **{"seconds": 0.25, "started": START, "slot": 1} | fields)


def failed(message="assert 1 == 2", outcome=Outcome.FAILED, **fields):
    usual = {"seconds": 0.5, "started": START, "slot": 1, "detail": f"the stack\nE   {message}"}
    return Attempt(outcome, message=message, **usual | fields)


def skipped(message="no database", **fields):
    return Attempt(Outcome.SKIPPED, 0.0, START, 1, message=message, **fields)


def result(name, *attempts, **fields):
    if not attempts:
        verdict = Verdict.NOT_RUN
    elif any(attempt.failed for attempt in attempts):
        verdict = Verdict.FLAKY if attempts[-1].outcome is Outcome.PASSED else Verdict.FAILED
    else:
        verdict = Verdict(attempts[-1].outcome)
    case = Case(f"tests/test_a.py::{name}", "tests/test_a.py", "tests.test_a", name, "pytest")
    reproduce = f"pytest {case.id}" if verdict in (Verdict.FAILED, Verdict.FLAKY) else ""
    excused = verdict is Verdict.FLAKY and all(attempt.learned for attempt in attempts[:-1])
    usual = {"verdict": verdict, "case": case, "reproduce": reproduce, "excused": excused}
    return TestResult(case.id, attempts=attempts, **usual | fields)


def record(*tests, **fields):
    usual = {"run_id": "run-1", "framework": "pytest", "started": START, "seconds": 12.0, "max_attempts": 3}
    return RunRecord(tests=tests, **usual | fields)


def folder(path):
    return OutputFolder(path, Masker({}))


def logged(path, attempt, output, name="test", number=1):
    """The attempt as an executor keeps it, with its log in the output folder."""
    return folder(path).keep(Assignment(Case(name), number, 1800), attempt, [output])


def write(path, run, junit=None):
    write_reports(run, folder(path), junit)
    return path


def random_record(rng):
    def failure():
        outcome = rng.choice([Outcome.FAILED, Outcome.CRASHED, Outcome.TIMED_OUT])
        return failed(
            rng.choice(["", *AWKWARD]),
            outcome,
            phase=rng.choice(list(Phase)),
            position=rng.randrange(3),
            learned=outcome is Outcome.TIMED_OUT and rng.random() < 0.5,
            started=rng.choice([0.0, START + rng.random() * 10]),
            slot=rng.randrange(3),
            shard=rng.randrange(3),
            url=rng.choice(["", "https://jenkins.example/job/w/1/", "javascript:alert(1)"]),
        )

    def attempts():
        failures = [failure() for _ in range(rng.randint(1, 3))]
        kinds = [[passed()], [skipped(expected=rng.random() < 0.5)], [*failures, passed()], failures, []]
        return rng.choices([*kinds, [*failures, skipped()]], [12, 3, 4, 2, 1, 0.5])[0]

    tests = [
        result(f"t{number}[{rng.choice(AWKWARD)}]", *attempts(), quarantined=rng.random() < 0.2, note=note)
        for number, note in enumerate(rng.choices(["", *AWKWARD], k=rng.randrange(9)))
    ]
    statuses = [status for status in ExitStatus if status]
    findings = [Finding(rng.choice(list(FindingKind)), test.id, rng.choice(AWKWARD)) for test in tests[::3]]
    daily = rng.random() < 0.3
    return record(
        *tests,
        fail_on_flaky=rng.random() < 0.3,
        aborted=rng.choice([0] * 10 + [2, 15]),
        problems=tuple(
            Problem(rng.choice(AWKWARD), rng.choice(AWKWARD), rng.choice(statuses))
            for _ in range(rng.choice([0] * 10 + [1, 2]))
        ),
        notices=tuple(rng.sample(AWKWARD, rng.randrange(3))),
        quarantine=tuple(
            QuarantineEntry(test.id, rng.choice(AWKWARD), date(2023, 11, 12), rng.randint(-1, 7))
            for test in tests
            if test.quarantined
        ),
        tier=Tier.DAILY if daily else Tier.NIGHTLY,
        left_out=rng.randrange(500) * daily,
        outlook=rng.choice([None, OUTLOOK, RunEstimate(0, 0, 0.3, 1, 0.5, 1)]) if tests else None,
        insights=Insights(tuple(findings), {test.id: "PPKSF" for test in tests[::2]}, 3, rng.randrange(2)),
    )
