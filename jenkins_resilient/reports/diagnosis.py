"""What `jr why` and `--repeat` have found, in words."""

import math
from collections.abc import Iterator, Sequence

from jenkins_resilient.errors import some
from jenkins_resilient.model import Case, RunRecord, Tally, Verdict
from jenkins_resilient.policy.diagnosis.counts import ceiling, interval
from jenkins_resilient.policy.diagnosis.explanations import Cause, Diagnosis, Explanation
from jenkins_resilient.reports.screen import Line
from jenkins_resilient.reports.summary import COLLISION_REMEDIES
from jenkins_resilient.reports.wording import block, duration, first_line, inline
from jenkins_resilient.store.settings_file import toml_string

_MOST_LISTED = 30
_OVERLOADED = 2.0  # Processes for each CPU. Whatever computes then takes twice as long.


def _rate(share: float) -> str:
    return f"{share:.0%}" if share >= 0.00995 or not share else f"{share * 100:.1g}%"


def _ceiling(count: Tally) -> str:
    """Rounded up, so that it stays true."""
    step = 0.01 if ceiling(count) > 0.01 else 10 ** math.floor(math.log10(ceiling(count)))
    return _rate(math.ceil(ceiling(count) / step) * step)


def _estimate(count: Tally) -> str:
    if not count.failed:
        return f"below {_ceiling(count)}"
    low, high = interval(count)
    return f"{_rate(count.share)} (95% interval {_rate(low)} to {_rate(high)})"


def _failed(count: Tally) -> str:
    return f"{count.failed:,} of {count.total:,} failed"


def against_record(count: Tally, record: Tally) -> str:
    if not count.total:
        return ""
    text = f"{_failed(count)}; the rate is {_estimate(count)}"
    if not record.failed:
        return text
    text += f", and was {_rate(record.share)}"
    if not count.failed and ceiling(count) >= record.share:
        text += f"; it takes {math.ceil(3 / record.share):,} passes to show that it has fallen"
    return text


def passed_repeats(record: RunRecord) -> Iterator[Line]:
    """The closing lines speak only of the tests that failed."""
    passed = [test for test in record.tests if test.verdict is Verdict.PASSED]
    for test in passed[:_MOST_LISTED]:
        yield [(inline(test.id), "bold"), f": {test.note}"]
    if len(passed) > _MOST_LISTED:
        yield [f"and {len(passed) - _MOST_LISTED:,} more that never failed"]


def _listed(tests: Sequence[str]) -> str:
    return " and ".join(tests) if len(tests) <= 2 else f"{len(tests):,} tests"


def summary(found: Explanation, test: Case) -> str:
    others, count = _listed(found.culprits), found.evidence[0].count
    match found.cause:
        case Cause.POLLUTED if found.culprits == (test.parent,):
            return f"It passes alone, and fails with the other tests of {others}."
        case Cause.POLLUTED if found.failing.imports:
            return f"It passes alone, and fails once {others} has been imported."
        case Cause.POLLUTED:
            return f"It passes alone, and fails after {others}."
        case Cause.NEEDS:
            return f"It fails alone, and passes after {others}."
        case Cause.COLLISION:
            return f"It fails while {others} runs in another slot."
        case Cause.LOAD:
            return "It fails when the machine is busy."
        case Cause.SEED:
            return "It fails with some seeds for hashing or for random values, and passes with others."
        case Cause.LEFTOVER if count.failed and not found.failing.before:
            return "It fails the first time, and passes once it has run."
        case Cause.LEFTOVER:
            return "It passes at first, and then trips over what was left behind."
        case Cause.CHANCE:
            return f"It fails alone, at a rate of {_estimate(count)}."
        case Cause.BROKEN:
            return "It fails every time."
        case Cause.NONE:
            return f"It did not fail alone, so its rate there is {_estimate(count)}, and no cause was proved."


def _rules(tests: Sequence[str], setting: str) -> str:
    return "\n".join(f"\n[[rule]]\ntests = {toml_string(test)}\n{setting}" for test in tests)


def _for_pollution(found: Explanation, test: Case, files: str) -> str:
    others = _listed(found.culprits)
    if found.culprits == (test.parent,):
        return f"Find the earlier test of {others} that changes shared state, and have it undo that."
    if found.failing.imports:
        return f"Move what {others} does at import time into a fixture that undoes it."
    if found.outlives:
        return f"Have {others} remove what it leaves outside its process{files}, or use a temporary folder of its own."
    text = f"Have {others} undo what it changes in its process. Until then, add this to jr.toml:\n"
    return text + _rules(found.culprits[:1], 'isolation = "test"')


def remedy(found: Explanation, test: Case, written: Sequence[str], proof: str) -> str:
    """`written` are the files that the culprits or the test left, and `proof` the command that repeats the test."""
    others, files = _listed(found.culprits), f" ({some(written)})" if written else ""
    match found.cause:
        case Cause.POLLUTED:
            return _for_pollution(found, test, files)
        case Cause.NEEDS:
            return f"Move what it needs from {others}{files} into a fixture or set-up that both use."
        case Cause.COLLISION if found.sharers:
            return f"{found.sharers:,} tests of that run collided, so mend the suite as a whole: {COLLISION_REMEDIES}."
        case Cause.COLLISION:
            text = (
                "Give each its own port, file or account; JR_SLOT differs between them. Until then, add to jr.toml:\n"
            )
            return text + _rules((test.id, *found.culprits), f"lock = {toml_string(test.name or test.id)}")
        case Cause.LOAD:
            text = "Wait for a condition in place of a fixed time. Until then, add this to jr.toml:\n"
            return text + _rules((test.id,), "alone = true")
        case Cause.SEED:
            return "Sort what comes from a set, and seed or widen what depends on a random value."
        case Cause.LEFTOVER if found.evidence[0].failed and not found.failing.before:
            return f"Have its set-up make or wait for what its first run leaves{files}."
        case Cause.LEFTOVER:
            return f"Have it remove what it leaves{files}, or start from a folder and names of its own."
        case Cause.CHANCE:
            return f"Look for a race, a clock or a random value in the test itself. Then prove the fix with:\n{proof}"
        case Cause.BROKEN:
            return (
                "It is no flake here. Mend the test or the code, or check what this machine lacks. Files that an"
                " earlier run left in the project may be the cause, which a clean checkout would show."
            )
        case Cause.NONE:
            return f"Read the log of the attempt that failed. To catch a rarer failure, repeat it with:\n{proof}"


def notes(found: Explanation, ever_failed: bool, has_setup: bool) -> Iterator[str]:
    if found.out_of_reach:
        yield (
            "it changed once and stayed so, through a service or a file that jr cannot set back; so this was seen only"
            " once, and another test may have been the cause"
        )
    if found.cause is Cause.NONE and ever_failed:
        yield "it failed in some experiments, but too seldom to prove a cause; a larger --budget may help"
    if has_setup and found.cause in (Cause.POLLUTED, Cause.NEEDS, Cause.SEED, Cause.LEFTOVER, Cause.BROKEN):
        yield "the command does not run the setup of jr.toml"


def overloads(then: float, now: float) -> Iterator[str]:
    """Each figure is the number of processes that wanted each CPU: in the run that is explained, and here."""
    if then > _OVERLOADED:
        yield f"the machine was overloaded in that run, with {then:.1f} processes for each CPU"
    if now > _OVERLOADED:
        yield f"this machine was overloaded before the trials, with {now:.1f} processes for each CPU"


def unfinished(condition: str) -> str:
    return f"{condition}: its share of the time ran out; give more seconds with --budget"


def _field(title: str, rows: Sequence[str], style: str = "") -> Iterator[Line]:
    for number, row in enumerate(rows):
        yield [(f"{'' if number else title:<11}", "dim"), (row, style)]


def lines(diagnosis: Diagnosis) -> Iterator[Line]:
    counts = [_failed(each.count) for each in diagnosis.evidence]
    width = max(map(len, counts))
    evidence = [
        f"{count:>{width}} {inline(each.condition)}" for count, each in zip(counts, diagnosis.evidence, strict=True)
    ]
    yield [(inline(diagnosis.id), "bold")]
    yield from _field("Cause", [f"{diagnosis.cause}. {inline(diagnosis.summary)}"], "bold")
    yield from _field("With", list(map(inline, diagnosis.culprits)) if len(diagnosis.culprits) > 2 else [])
    yield from _field("Evidence", evidence)
    yield from _field("Failure", [first_line(diagnosis.message)] if diagnosis.message else [])
    yield from _field("Reproduce", [inline(diagnosis.reproduce)] if diagnosis.reproduce else [], "cyan")
    yield from _field("Remedy", block(diagnosis.remedy).split("\n"))
    yield from _field("Left out", list(map(inline, diagnosis.left_out)))
    yield from _field("Note", list(map(inline, diagnosis.notes)))
    yield from _field("Took", [duration(diagnosis.seconds)])
