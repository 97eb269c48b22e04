"""On a real Jenkins, a red build stays red and history is never lost. Without one these skip, also in CI."""

import pytest

from tests.jenkins import real
from tests.jenkins.support import git

# No workspace may remember anything.
ON = f"label: '{real.LABEL}', checkout: {{ deleteDir(); checkout scm }}"
GOOD_RECORD = "setup: 'for run in $(seq 25); do jr run >/dev/null; done'"


@pytest.fixture(params=["credential", "copyartifact"])
def call(request, controller):
    """Makes the script of a call that gets its history by one route or the other."""
    if request.param == "credential":
        return lambda more="": f"resilientTests({ON}, credentialsId: 'jr-test', {more})"
    controller.require("copyartifact")
    return lambda more="": f"{real.MAY_COPY}; resilientTests({ON}, {more})"


class Bug:
    """Once it is introduced, the test fails every second time. Only history makes that more than a flake."""

    def __init__(self, file):
        self._file = file
        self.test = (
            f"if os.path.exists(f := '{file}'): os.truncate(f, size := os.path.getsize(f) + 1); assert size % 2 == 0"
        )

    def introduce(self):
        self._file.touch()


@pytest.fixture
def bug(tmp_path):
    return Bug(tmp_path / "bug")


def runs(build, tmp_path):
    return len(build.history(tmp_path).times)


def declarative(more="", options=""):
    return f"""
        pipeline {{
            agent none
            options {{ copyArtifactPermission('*'); {options} }}
            stages {{
                stage('Test') {{ steps {{ resilientTests({ON}, {more}) }} }}
                stage('Deploy') {{ steps {{ echo 'deployed' }} }}
            }}
        }}
    """


def test_a_regression_stays_red_through_a_restart_from_its_stage_and_a_retry(controller, pipeline, bug, tmp_path):
    controller.require("copyartifact")
    job = pipeline(declarative(GOOD_RECORD), 1, bug.test)
    job.build()
    job.commit(declarative())
    green = job.restart(job.build(), "Test")
    assert (green.result, "deployed" in green.log, runs(green, tmp_path)) == ("SUCCESS", True, 28)
    bug.introduce()
    job.commit(declarative(options="retry(2)"))
    retried = job.build()
    restarted = job.restart(retried, "Test")
    for build, known in ((retried, 30), (restarted, 32)):
        assert (build.result, "deployed" in build.log, runs(build, tmp_path)) == ("FAILURE", False, known)
        assert build.description.count("RED: 1 regressed") == 2
        assert {path.partition("/")[0] for path in build.artifacts} == {".jr", "jr-results"}


def test_a_daily_and_a_nightly_job_that_name_each_other_share_their_history(pipeline, call, bug, tmp_path):
    def naming(other):
        return f"fallbackJob: env.JOB_NAME.replaceFirst('[^/]*$', '{other}')"

    daily = pipeline(call(GOOD_RECORD), 1, bug.test, "daily")
    nightly = pipeline(call(naming("daily")), 1, bug.test, "nightly")
    daily.build()
    daily.commit(call(naming("nightly")))
    assert [runs(job.build(), tmp_path) for job in (nightly, daily, nightly, daily)] == [27, 28, 29, 30]
    bug.introduce()
    builds = [nightly.build(), daily.build()]
    assert [(build.result, runs(build, tmp_path)) for build in builds] == [("FAILURE", 31), ("FAILURE", 32)]


def test_builds_that_fail_in_setup_pass_a_regression_on_past_the_discarder(controller, pipeline, call, bug, tmp_path):
    def discarding(more):
        kept = "buildDiscarder(logRotator(numToKeepStr: '1'))"
        permission = "copyArtifactPermission('*')" if "copyartifact" in controller.plugins else ""
        return f"properties([{kept}, {permission}]); {call(more).removeprefix(real.MAY_COPY)}"

    job = pipeline(discarding(GOOD_RECORD), 1, bug.test)
    job.build()
    bug.introduce()
    job.commit(discarding(""))
    assert "1 regressed" in job.build().description
    job.commit(discarding("agents: 2, setup: 'exit 1'"))
    assert [job.build().description for _ in range(2)] == ["ERROR: no test results"] * 2
    real.wait_for(lambda: job.job.build(2) is None)
    job.commit(discarding(""))
    build = job.build()
    assert (build.result, "1 regressed" in build.description, runs(build, tmp_path)) == ("FAILURE", True, 28)


def test_builds_that_could_not_get_their_history_say_so_and_cost_the_next_one_nothing(pipeline, call, tmp_path):
    job = pipeline(call(), 1)
    builds = [job.build() for _ in range(2)]
    job.commit(f"resilientTests({ON}, credentialsId: 'jr-expired')")
    builds += [job.build() for _ in range(4)]
    job.commit(call())
    builds += [job.build() for _ in range(2)]
    assert [runs(build, tmp_path) for build in builds] == [1, 2, 1, 1, 1, 1, 7, 8]
    assert [n for n, build in enumerate(builds, 1) if "could not get its history" in build.description] == [3, 4, 5, 6]
    assert f"pulled {job.job.name} #7: " in builds[-1].log


def test_concurrent_builds_lose_no_run(pipeline, call, tmp_path):
    """The second build ends only after several later ones have begun and ended."""
    gate = tmp_path / "gate"
    wait = f"while os.environ['BUILD_NUMBER'] == '2' and not os.path.exists('{gate}'): __import__('time').sleep(0.1)"
    job = pipeline(call(), 1, wait)
    job.build()
    slow, *others = [job.start() for _ in range(5)]
    assert [build.finish().result for build in others] == ["SUCCESS"] * 4
    assert runs(job.build(), tmp_path) == 6
    gate.touch()
    slow.finish()
    assert runs(job.build(), tmp_path) == 8


def test_a_pull_request_whose_target_was_never_built_starts_from_main(pipeline, call, tmp_path):
    main = pipeline(f"env.BRANCH_NAME = 'main'; {call()}", name="main")
    main.build(), main.build()
    main.commit(f"node('{real.LABEL}') {{ writeFile file: 'jar', text: ''; archiveArtifacts 'jar' }}")
    main.build()
    request = pipeline(f"env.BRANCH_NAME = 'PR-1'; env.CHANGE_TARGET = 'release/2'; {call()}", name="PR-1")
    first = request.build()
    assert (runs(first, tmp_path), "could not" in first.description) == (3, False)
    main.commit(f"env.BRANCH_NAME = 'main'; {call()}")
    assert [runs(job.build(), tmp_path) for job in (main, request)] == [3, 4]


def test_in_a_multibranch_project_a_new_branch_is_judged_by_mains_record(pipeline, call, bug, tmp_path):
    job = pipeline(call(GOOD_RECORD), 1, bug.test)
    assert job.first_build_of("main").result == "SUCCESS"
    git(job.project.path, "checkout", "-b", "fix/cart")
    job.commit(call())
    bug.introduce()
    build = job.first_build_of("fix/cart")
    assert (build.result, "1 regressed" in build.description, runs(build, tmp_path)) == ("FAILURE", True, 27)


def test_with_history_within_takes_fewer_agents(pipeline, call, tmp_path):
    job = pipeline(call("agents: '3', within: '5 min'"))
    builds = [job.build() for _ in range(3)]
    assert [(build.result, "error:" in build.log) for build in builds] == [("SUCCESS", False)] * 3
    assert ["in 3 shards" in build.log for build in builds] == [True, False, False]
    assert (builds[-1].log.count("Running on "), runs(builds[-1], tmp_path)) == (1, 3)


def test_a_missing_permission_to_copy_is_named_with_its_remedy(controller, pipeline):
    controller.require("copyartifact")
    job = pipeline(f"resilientTests({ON})")
    second = [job.build() for _ in range(2)][-1]
    assert (second.result, "could not get its history" in second.description) == ("SUCCESS", True)
    assert f"Add copyArtifactPermission('/{job.job.name}')" in second.log
