"""What Jenkins does to a run. Here builds only pretend, so that there can be many."""

import os
import signal
import threading
from collections import Counter

import pytest
from msgspec.structs import replace

from jenkins_resilient.jenkins import orders
from jenkins_resilient.model import Outcome, Verdict
from tests.jenkins.standin.routes import PASSWORD, Reply
from tests.jenkins.support import QUICK, Pretence, assignment_of, deliver
from tests.support import eventually

TRIGGER, POLL = "POST .*buildWithParameters", "GET job/team/job/worker/api/json"


@pytest.fixture
def pretence(jenkins, project):
    return Pretence(jenkins, project.path)


@pytest.fixture
def meanwhile():
    """Do things to Jenkins while the run holds the main thread."""
    threads = []
    yield lambda action: (threads.append(threading.Thread(target=action)), threads[-1].start())
    for thread in threads:
        thread.join()


def assert_uncharged(record):
    assert record.exit_status == 0, record.problems
    assert {(test.verdict, len(test.attempts)) for test in record.tests} == {(Verdict.PASSED, 1)}


def hang(build):
    build.interrupted.wait()
    return False


def first_then(mishap, count=1):
    return lambda build: mishap(build) if build.number <= count else deliver(build)


def losses(pretence):
    return [line for line in pretence.progress.lines if "a job was lost" in line]


def test_builds_in_flight_are_bounded_and_last_attempts_run_alone(pretence, jenkins):
    crowds = []

    def runner(build):
        assignment = assignment_of(build)
        crowds.append((assignment.number, len(jenkins.running) + len(jenkins.queue)))
        build.interrupted.wait(0.03)
        failing = assignment.case.id == "t9" or (assignment.number == 1 and assignment.case.id in ("t1", "t2"))
        return deliver(build, Outcome.FAILED if failing else Outcome.PASSED)

    jenkins.runner = runner
    record = pretence.run(20)
    assert (record.exit_status, record.counts) == (1, Counter(passed=17, flaky=2, failed=1))
    assert max(crowd for _, crowd in crowds) <= 4
    assert [crowd for number, crowd in crowds if number > 2] == [1]
    assert not losses(pretence)


def test_a_poll_is_one_request_however_many_builds_run_and_reaches_past_the_newest_hundred(pretence, jenkins):
    def runner(build):
        if build.number == 1:
            eventually(lambda: len(jenkins.asked("artifact")) == 249 or build.interrupted.is_set())
        return deliver(build)

    jenkins.runner = runner
    assert_uncharged(pretence.run(250, replace(QUICK, poll=0.2, missing=60), jobs=50))
    assert (len(pretence.job.builds), len(jenkins.asked(TRIGGER)), len(jenkins.asked("artifact"))) == (250, 250, 250)
    assert len(jenkins.requests) == 500 + len(jenkins.asked(f"{POLL}|GET queue/api/json"))


def test_jenkins_is_not_made_to_load_every_build_while_ours_are_among_the_newest(pretence, jenkins):
    for _ in range(150):
        pretence.job.add_build()
    assert_uncharged(pretence.run(90, replace(QUICK, missing=60), jobs=90))
    assert not [request for request in jenkins.requests if "allBuilds" in str(request.query)]


def test_a_build_is_found_behind_hundreds_that_other_runs_have_started(pretence, jenkins):
    jenkins.on_finish = lambda build: [pretence.job.add_build() for _ in range(300)]
    assert_uncharged(pretence.run(2, replace(QUICK, missing=0), jobs=1))
    assert not losses(pretence)


@pytest.mark.parametrize("reply", [None, 502, 503, 500])
@pytest.mark.parametrize("carried_out", [True, False])
def test_a_trigger_without_a_good_reply_gives_exactly_one_build(pretence, jenkins, reply, carried_out):
    jenkins.fail(TRIGGER, reply, times=3, carried_out=carried_out)
    assert_uncharged(pretence.run(3, replace(QUICK, missing=60 if carried_out else 0.1)))
    assert not losses(pretence)
    assert len(pretence.job.builds) == 3


def test_a_repeated_trigger_may_be_coalesced_with_the_first(pretence, jenkins, meanwhile):
    jenkins.executors = 0
    jenkins.fail(TRIGGER, carried_out=True)
    jenkins.fail("GET queue", Reply(200, b'{"items": []}'), times=3)

    def free_an_executor():
        eventually(lambda: len(jenkins.asked(TRIGGER)) == 2)
        jenkins.executors = 1

    meanwhile(free_an_executor)
    assert_uncharged(pretence.run(1, replace(QUICK, missing=0)))
    assert len(pretence.job.builds) == 1


def test_of_two_builds_for_one_attempt_the_first_counts_and_the_second_is_stopped(pretence, jenkins):
    def runner(build):
        if build.number == 1:
            with jenkins.lock:  # A copy that was seen in the queue would be cancelled there.
                jenkins.enqueue(pretence.job, build.values, 0)
                jenkins.dispatch()
            eventually(lambda: 2 in pretence.job.builds and pretence.job.builds[2].result)
            return deliver(build, Outcome.FAILED)
        return deliver(build) and (build.number > 2 or hang(build))

    jenkins.runner = runner
    jenkins.fail(TRIGGER, 504, carried_out=True)
    (test,) = pretence.run(1, replace(QUICK, missing=60)).tests
    assert (test.verdict, [attempt.url[-2] for attempt in test.attempts]) == (Verdict.FLAKY, ["1", "3"])
    assert pretence.job.builds[2].result == "ABORTED"


def test_an_attempt_between_the_queue_and_its_build_is_not_lost(pretence, jenkins):
    jenkins.hand_over = 0.3
    assert_uncharged(pretence.run(2, replace(QUICK, missing=60)))
    assert len(jenkins.asked(TRIGGER)) == 2


def test_a_build_is_not_read_before_its_last_phase_has_ended(pretence, jenkins):
    def runner(build):
        build.building, build.result, polls = False, "SUCCESS", len(jenkins.asked(POLL))
        eventually(lambda: len(jenkins.asked(POLL)) > polls + 3)
        return deliver(build)

    jenkins.runner = runner
    assert_uncharged(pretence.run(1))
    assert not losses(pretence)


def test_passing_errors_of_a_proxy_cost_nothing(pretence, jenkins):
    def runner(build):
        for reply in (502, 503, 429, 404, None, Reply(200, b"<html>Maintenance</html>")):
            jenkins.fail(POLL, reply)
        return deliver(build)

    jenkins.runner = runner
    jenkins.fail("artifact", 503, times=2)
    jenkins.fail("artifact", Reply(200, b"PK", {"Content-Length": 100, "Connection": "close"}))
    assert_uncharged(pretence.run(2))
    assert len(pretence.job.builds) == 2


@pytest.mark.parametrize("crash", [False, True])
def test_a_restart_is_waited_out_and_what_it_lost_is_sent_again(pretence, jenkins, meanwhile, crash):
    jenkins.runner, jenkins.executors = first_then(hang, 2), 2
    pretence.env = jenkins.env | {"JENKINS_API_TOKEN": PASSWORD}

    def restart():
        eventually(lambda: len(jenkins.running) == len(jenkins.queue) == 2)
        jenkins.restart(crash=crash)
        eventually(lambda: any("to come back: " in line and "503" in line for line in pretence.progress.lines))
        jenkins.down = False

    meanwhile(restart)
    assert_uncharged(pretence.run(6))
    assert len(losses(pretence)) == (4 if crash else 2)
    assert jenkins.crumbs, "no new crumb was fetched after the restart"


MISHAPS = {
    "without a result: FATAL: channel closed": lambda build: setattr(build, "console", b"FATAL: channel closed\n"),
    "it is that of another attempt": lambda build: deliver(build, ticket="an earlier one"),
    "it is for commit 0123": lambda build: deliver(build, commit="0123"),
    "another version of jr": lambda build: deliver(build, format=2),
    "not a zip file": lambda build: build.artifacts.update({orders.RESULT: b"PK"}),
    "the build was aborted": lambda build: deliver(build, Outcome.CRASHED) or build.interrupted.set(),
    "has no build for it|was discarded": lambda build: deliver(build) and build.job.builds.clear(),
    "was still running after": hang,
}


@pytest.mark.parametrize("said", MISHAPS)
def test_a_build_without_its_own_result_is_sent_again_and_never_charged(pretence, jenkins, said):
    jenkins.runner = first_then(MISHAPS[said])
    impatient = {"pace": replace(QUICK, overhead=2), "timeout": 0.01} if MISHAPS[said] is hang else {}
    assert_uncharged(pretence.run(1, **impatient))
    (loss,) = losses(pretence)
    assert any(words in loss for words in said.split("|"))
    assert not jenkins.running


def test_a_result_for_another_test_is_no_pass(pretence, jenkins):
    def runner(build):
        build.values = build.values | {orders.ORDER: pretence.job.builds[1].values[orders.ORDER]}
        return deliver(build)

    jenkins.runner = runner
    record = pretence.run(2, jobs=1)
    assert (record.exit_status, [test.verdict for test in record.tests]) == (3, [Verdict.PASSED, Verdict.NOT_RUN])


def test_a_test_that_always_kills_its_agent_is_given_up_and_the_others_still_run(pretence, jenkins):
    jenkins.runner = lambda build: build.kill_agent() if assignment_of(build).case.id == "t2" else deliver(build)
    record = pretence.run(4, jobs=1)
    assert (record.exit_status, record.counts) == (3, Counter(passed=3, not_run=1))
    assert len(pretence.job.builds) == 6


def test_no_free_executor_ends_the_run_with_the_reason_and_an_empty_queue(pretence, jenkins):
    pretence.job.label = "gpu"
    record = pretence.run(9, replace(QUICK, patience=0), queue_timeout=0.5)
    assert (record.exit_status, record.counts) == (3, Counter(not_run=9))
    assert "There are no nodes with the label ‘gpu’" in record.problems[0].message
    assert (jenkins.queue, len(jenkins.cancelled)) == ([], 4)


def test_waiting_behind_our_own_builds_is_no_lack_of_executors(pretence, jenkins):
    jenkins.runner, jenkins.executors = first_then(lambda build: build.interrupted.wait(3) or deliver(build)), 1
    assert_uncharged(pretence.run(2, queue_timeout=2))


@pytest.mark.parametrize(
    ("mishap", "said"),
    [
        (lambda jenkins, job: setattr(job, "disabled", True), "409 Conflict"),
        (lambda jenkins, job: setattr(jenkins, "vetoes", True), "vetoed"),
        (lambda jenkins, job: jenkins.jobs.clear(), "404 Not Found"),
        (lambda jenkins, job: jenkins.fail("", 401, times=1e9), "401 Unauthorized"),
        (lambda jenkins, job: jenkins.fail(TRIGGER, 500, times=1e9), "6 requests for one build have failed"),
        (lambda jenkins, job: jenkins.restart(), "Jenkins has been down"),
    ],
)
def test_what_will_not_pass_ends_the_run_by_name(pretence, jenkins, mishap, said):
    jenkins.on_finish = lambda build: mishap(jenkins, build.job)
    limit = {"queue_timeout": 0.5} if "down" in said else {}
    record = pretence.run(3, replace(QUICK, missing=0.1, patience=0.3, abort=0.3), jobs=1, **limit)
    assert record.exit_status == 3
    assert said in f"{record.problems[0].message} {record.problems[0].remedy}"
    assert not any(test.failures for test in record.tests)


def test_an_abort_ends_our_own_items_and_builds_and_no_others(pretence, jenkins, meanwhile):
    jenkins.runner, jenkins.executors = hang, 3
    theirs = pretence.job.defaults | {orders.TICKET: "another-run-1"}
    jenkins.enqueue(pretence.job, theirs, 0)
    eventually(lambda: jenkins.running)
    waiting, _ = jenkins.enqueue(pretence.job, theirs, 600)
    downstream = jenkins.add_job("downstream")

    def abort():
        eventually(lambda: len(jenkins.running) == len(jenkins.queue) == 3)
        jenkins.enqueue(downstream, jenkins.queue[-1].values, 600)
        jenkins.fail("POST .*stop", 502)
        os.kill(os.getpid(), signal.SIGTERM)

    meanwhile(abort)
    record = pretence.run(9)
    assert (record.exit_status, record.counts) == (143, Counter(not_run=9))
    assert [item.job for item in jenkins.queue] == [waiting.job, downstream]
    assert [build.number for build in jenkins.running] == [1]
    assert not pretence.job.builds[1].interrupted.is_set()
