from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime

import pytest

from jenkins_resilient.errors import UsageError
from jenkins_resilient.policy.history.recording import DAY
from jenkins_resilient.runs.learning import Learning
from jenkins_resilient.store.quarantine_file import add, read_quarantine, remove
from jenkins_resilient.store.settings_file import load_settings
from tests.policy.making import plan

NOW = datetime(2030, 6, 10, 12, tzinfo=UTC).timestamp()
BY_HAND = """\
# Ask in the team's channel before adding one.

[[test]]
id = "a"
reason = 'the port is taken'   # seen on the old agents only
added = 2030-06-09

# Waiting for the vendor.
[[test]]
id     = "b"
reason = "slow"
added  = "2030-06-01"
ticket = 1234
# The end.
"""


@pytest.fixture
def settings(tmp_path):
    return load_settings(tmp_path)


def ids(settings):
    return [entry.id for entry in read_quarantine(settings, NOW)]


def entry(test, added="2030-06-10"):
    return f'[[test]]\nid = "{test}"\nreason = "r"\nadded = {added}\n'


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_adding_and_removing_leave_hand_edits_as_they_were(settings, newline):
    written = BY_HAND.replace("\n", newline).encode()
    settings.quarantine_file.write_bytes(written)
    add(settings, "c", "why", NOW)
    assert settings.quarantine_file.read_bytes().startswith(written)
    assert ids(settings) == ["a", "b", "c"]
    remove(settings, "c", NOW)
    assert settings.quarantine_file.read_bytes() == written


def test_removing_an_entry_keeps_the_comment_that_heads_the_next(settings):
    settings.quarantine_file.write_text(BY_HAND)
    remove(settings, "a", NOW)
    assert (
        settings.quarantine_file.read_text() == BY_HAND[: BY_HAND.index("\n[[")] + BY_HAND[BY_HAND.index("\n# Wait") :]
    )
    remove(settings, "b", NOW)
    assert (ids(settings), "# The end." in settings.quarantine_file.read_text()) == ([], True)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + entry("a"),
        entry("a").replace("test", "Test").replace("id", "ID"),
        entry("a", "2030-06-10T08:00:00Z"),
        'test = [{id = "a", reason = "r", added = 2030-06-10}]',
    ],
)
def test_other_spellings_of_the_file_can_be_read_and_edited(settings, text):
    settings.quarantine_file.write_text(text, encoding="utf-8")
    add(settings, "b", "why", NOW)
    assert [each.added for each in read_quarantine(settings, NOW)] == [date(2030, 6, 10)] * 2
    remove(settings, "a", NOW)
    assert ids(settings) == ["b"]


def test_ids_and_reasons_stay_text(settings):
    text = 't["a\\b"]\n[[test]]\x1b\x7f é 😀 $(x) # y'
    add(settings, text, text, NOW)
    assert [(each.id, each.reason) for each in read_quarantine(settings, NOW)] == [(text, text)]


def test_no_more_than_eight_get_in_even_when_all_ask_at_once(settings):
    with ThreadPoolExecutor(9) as pool:
        futures = [pool.submit(add, settings, f"t{index}", "why", NOW) for index in range(9)]
    (refusal,) = filter(None, (future.exception() for future in futures))
    assert ("the limit of 8" in str(refusal), len(ids(settings))) == (True, 8)


def test_adding_a_test_again_does_not_renew_its_stay(settings):
    add(settings, "t", "why", NOW)
    with pytest.raises(UsageError, match="since 2030-06-10"):
        add(settings, "t", "why", NOW + 9 * DAY)


def test_an_entry_expires_after_seven_days(settings):
    add(settings, "t", "why", NOW)
    plans = [Learning(settings).apply(plan("t"), NOW + days * DAY) for days in (0, 6, 7)]
    assert [(each.quarantine[0].days_left, len(each.notices)) for each in plans] == [(7, 0), (1, 0), (0, 1)]


@pytest.mark.parametrize(
    ("text", "problem"), [("".join(map(entry, range(9))), "holds 9 tests"), (entry("t", "2031-01-01"), "in the future")]
)
def test_a_file_that_breaks_the_bounds_fails_the_run(settings, text, problem):
    settings.quarantine_file.write_text(text)
    (found,) = Learning(settings).apply(plan("t"), NOW).problems
    assert (found.status, problem in found.message) == (1, True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[[test]", "not valid TOML"),
        ("version = 2", "format 2.*upgrade"),
        ('version = "1"', "write it as: version = 1"),
        (entry("t").replace("test", "tests"), "unknown key 'tests'"),
        (entry("t").replace('"r"', '" "'), "entry 1 .* has no reason"),
        (entry("t").replace("added", "since"), "no 'added' date"),
        (entry("t", '"01/02/2030"'), "01/02/2030"),
        (entry("t") * 2, "listed twice"),
    ],
)
def test_a_file_that_cannot_be_understood_is_refused_and_left_alone(settings, text, cause):
    settings.quarantine_file.write_text(text)
    for action in (lambda: Learning(settings).apply(plan("t"), NOW), lambda: add(settings, "new", "why", NOW)):
        with pytest.raises(UsageError, match=cause):
            action()
    assert settings.quarantine_file.read_text() == text
