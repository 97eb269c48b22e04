import json
import random

import pytest

from jenkins_resilient.waiting import wait_until


@pytest.fixture
def noted(tmp_path, monkeypatch):
    (file := tmp_path / "waits").touch()
    monkeypatch.setenv("JR_WAITS_FILE", str(file))
    monkeypatch.setenv("JR_WAITS", '{"learned": 0.02}')
    return lambda: [json.loads(line) for line in file.read_text().splitlines()]


def test_it_returns_the_first_true_value_without_jr(monkeypatch):
    monkeypatch.delenv("JR_WAITS_FILE", raising=False)
    assert wait_until(iter([0, None, "ready"]).__next__, name="ready") == "ready"


def test_a_wait_that_succeeds_is_noted_with_its_duration(noted):
    wait_until(iter([False, True]).__next__, name='a "name"\n')
    ((name, seconds),) = noted()
    assert (name, seconds > 0) == ('a "name"\n', True)


def test_a_learned_deadline_that_runs_out_says_so(noted):
    state = random.getstate()
    with pytest.raises(TimeoutError, match="a learned deadline"):
        wait_until(lambda: False, name="learned")
    assert (noted(), random.getstate()) == ([["learned", None]], state)


@pytest.mark.parametrize("name", ["learned", "new"])
def test_the_authors_own_deadline_is_a_plain_failure(noted, name):
    with pytest.raises(TimeoutError, match=r"the last value was \[\]$"):
        wait_until(list, name=name, timeout=0.01)
    assert noted() == []


def test_an_asynchronous_condition_is_refused_rather_than_taken_for_true():
    async def never():
        return False

    with pytest.raises(TypeError, match="awaitable"):
        wait_until(never, name="never")
