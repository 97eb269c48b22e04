import random

import pytest
from msgspec.structs import replace

from jenkins_resilient.model import (
    WINDOW,
    Attempt,
    Conclusion,
    Examination,
    Outcome,
    Suspicion,
    Tally,
    TestResult,
    Verdict,
)
from jenkins_resilient.policy.history.details import Revision
from jenkins_resilient.policy.history.flakiness import onset
from jenkins_resilient.policy.history.listing import list_tests
from jenkins_resilient.policy.history.past import History, Past
from jenkins_resilient.policy.history.recording import merged, with_run
from jenkins_resilient.policy.history.runs import past_runs
from jenkins_resilient.policy.history.stories import failures_of, story_of, to_fix
from tests.policy.making import case, history_of, recorded, result, run


def flaky(test, *messages):
    attempts = (
        *(Attempt(Outcome.FAILED, 1.0, message=text) for text in messages),
        Attempt(Outcome.PASSED, 0.5, overhead=1.5),
    )
    return TestResult(test, Verdict.FLAKY, attempts, case(test))


def committed(*records):
    history = History()
    for number, record in enumerate(records):
        history = with_run(history, record, {}, (), record.started, Revision(f"c{number}", "main"))
    return history


def story(history, test="t"):
    runs = past_runs(history, WINDOW, ()).values()
    return story_of(list_tests(history, [test], (), 50)[0], history, runs, failures_of(history, [test]), ())


@pytest.mark.parametrize(
    ("letters", "expected"),
    [
        ("PPPF", None),
        ("P" * 60 + "RRK", (60, True)),
        ("P" * 60 + "KPKK", (60, True)),
        ("PPK" + "P" * 90 + "KKPKKPK", (93, True)),
        ("P" * 40 + "KKPK" + "P" * 100, (40, True)),
        ("P" * 9 + "KPPPPPPPPPPKPPPPPPPK", (9, False)),
    ],
)
def test_a_test_began_to_flake_where_its_flakes_begin_to_crowd(letters, expected):
    assert onset(Past(marks=letters.encode())) == expected


def test_a_test_that_always_flaked_is_seldom_said_to_have_begun_at_a_commit():
    chance = random.Random(1)
    pasts = (Past(marks=bytes(chance.choices(b"PK", [12, 1], k=WINDOW))) for _ in range(300))
    assert sum(onset(past)[1] for past in pasts) <= 6


def test_a_story_names_the_commits_and_gathers_messages_that_differ_only_in_numbers():
    clean = [run(result("t")) for _ in range(40)]
    troubles = [
        flaky("t", "port 4001 is taken", "no rows"),
        flaky("t", "port 4777 is taken"),
        flaky("t", "port 1 is taken"),
    ]
    told = story(committed(*clean, *map(run, troubles), *(run(result("t", letter)) for letter in "FSF")))
    since = told.flaky_since
    assert (since.before.commit, since.first.commit, since.clean_runs, since.certain) == ("c39", "c40", 40, True)
    assert (told.failing_since.first.commit, told.red_runs, told.results[40].branch) == ("c43", 2, "main")
    assert (told.causes[0].message, told.results[40].messages) == ("port 1 is taken", ("port 4001 is taken", "no rows"))
    assert [(each.cause, each.runs, each.retry_seconds, each.latest.commit) for each in told.causes] == [
        ("port # is taken", 3, 5.0, "c42"),
        ("failed", 2, 198.0, "c45"),
        ("no rows", 1, 2.0, "c40"),
    ]


def test_a_regression_that_only_repeats_showed_has_their_messages_and_no_retry_time():
    found = Examination(Suspicion.EDITED, Conclusion.REGRESSED, "failed 1 of 2", Tally(1, 1))
    repeats = (Attempt(Outcome.FAILED, 1.0, message="lost update"),)
    history = committed(
        run(result("t")), run(replace(result("t"), verdict=Verdict.REGRESSED, repeats=repeats, examination=found))
    )
    told = story(history)
    assert (told.flaky_since.first.commit, told.results[1].messages) == ("c1", ("lost update",))
    assert (told.red_runs, told.retry_seconds, to_fix(history, ())) == (1, 0, ["t"])


def test_a_mass_failure_in_a_thousand_spellings_keeps_every_tests_cause():
    history = recorded(run(*(flaky(f"t{number}", f"order {number} is lost") for number in range(1000))))
    assert [story(history, test).causes[0].message for test in ("t0", "t999")] == ["order 0 is lost", "order # is lost"]


def test_a_run_that_is_recorded_again_keeps_its_later_account_in_any_merge():
    record = run(result("t"), result("u", "N"))
    first = recorded(record)
    second = with_run(first, replace(record, tests=(result("t"), result("u"))), {}, (), record.started + 1)
    for history in (second, merged(first, [second]), merged(second, [first])):
        assert [each.green for each in past_runs(history, 9, ()).values()] == [True]


def test_what_reddens_runs_comes_first_then_what_flakes_and_what_was_mended_not_at_all():
    mass = {f"mass{index}": "PFPFPPPP" for index in range(9)}
    history = history_of(rare="PPPPPKPP", often="KPKPKKPK", clock="FPPPFPPP", mended="PPFPPPPP", calm="P" * 8, **mass)
    assert to_fix(history, past_runs(history, WINDOW, ()).values()) == ["clock", "often", "rare", *mass]
