"""The loop, with a scheduler other than the usual one."""

import os

from jenkins_resilient.events import Assignment, AttemptFinished, Job, Progress
from jenkins_resilient.runs.lifecycle import open_run
from jenkins_resilient.runs.loop import OneJob
from jenkins_resilient.store.settings_file import load_settings


def test_a_jobs_variables_are_there_from_its_start_and_a_repeat_is_no_retry(project, monkeypatch):
    monkeypatch.setattr(os, "environ", project.env)
    project.write(
        "test_it.py",
        """
        import os, sys
        AT_IMPORT = os.environ.get("JR_ATTEMPT"), os.environ.get("JR_SLOT"), sys.flags.hash_randomization
        def test_a(): assert (*AT_IMPORT, os.environ.get("TEMP")) == ("3", "1", 0, %r)
        """.replace("%r", repr(project.env.get("TEMP"))),
    )

    def body(run):
        (case,) = run.discovery.cases
        scheduler = OneJob(Job(1, 1, (Assignment(case, 3, 60),), env={"PYTHONHASHSEED": "0"}))
        run.drive(scheduler)
        return [event.attempt for event in scheduler.events if isinstance(event, AttemptFinished)]

    with open_run(load_settings(project.path), Progress()) as run:
        (attempt,) = run.perform(body)
    assert attempt.outcome == "passed", attempt.message
