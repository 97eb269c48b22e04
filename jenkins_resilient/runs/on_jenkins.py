"""A run whose attempts are builds of the worker job."""

import os

from msgspec.structs import replace

from jenkins_resilient import frameworks
from jenkins_resilient.errors import InfrastructureError, UsageError, some
from jenkins_resilient.events import Progress
from jenkins_resilient.jenkins import orders
from jenkins_resilient.jenkins.build_results import Collector
from jenkins_resilient.jenkins.builds import BuildExecutor, Pace
from jenkins_resilient.jenkins.client import About, JobClient
from jenkins_resilient.jenkins.connection import Refused
from jenkins_resilient.jenkins.orders import selection_for
from jenkins_resilient.model import Isolation, RunRecord
from jenkins_resilient.runs import coverage
from jenkins_resilient.runs.lifecycle import Run, conduct
from jenkins_resilient.settings import Settings
from jenkins_resilient.store.git import head, inspect_checkout
from jenkins_resilient.store.masking import Masker
from jenkins_resilient.store.outputs import OutputFolder

IN_FLIGHT = 20  # Fills a small fleet, and leaves room for other jobs in a large one.


def inspect_job(job: JobClient) -> About:
    """Jenkins would drop the parameters that a job does not declare, and build all the same."""
    try:
        about = job.connection.persist(job.about)
    except Refused as error:
        if error.code != 404:
            raise
        message = f"Jenkins has no job {job.name} that this user may read ({error.message})"
        raise UsageError(message, "check the name and the credentials, or run 'jr jenkins create-job'") from None
    if missing := [name for name in orders.PARAMETERS if name not in about.parameters]:
        message = f"{job.name} is not a worker job: it lacks the parameters {', '.join(missing)}"
        raise UsageError(message, "name a job that 'jr jenkins create-job' has made")
    if not about.buildable:
        raise InfrastructureError(f"{job.name} is disabled", f"enable it at {job.url()}")
    return about


def _isolation(chosen: Isolation, framework: str) -> Isolation:
    """Each test has a build of its own, unless it builds on others."""
    if chosen in (Isolation.TEST, Isolation.FILE):
        return chosen
    # No build asks for more tests, so all that `auto` does here is keep a group together.
    return Isolation.AUTO if frameworks.traits_of(framework).declares_groups else Isolation.TEST


def run_builds(settings: Settings, job: JobClient, progress: Progress) -> RunRecord:
    slots = settings.jobs if isinstance(settings.jobs, int) else IN_FLIGHT
    is_auto, framework = settings.jobs == "auto", frameworks.recognise(settings)
    settings = replace(settings, jobs=slots, isolation=_isolation(settings.isolation, framework))
    # The checks come before the setup command, which may be slow, but must not leave an earlier run's green behind.
    with OutputFolder(settings.out, Masker(os.environ), settings.junit):
        checkout = inspect_checkout(settings)
        selection = selection_for(settings, framework, slots, checkout.top)
        try:
            about: About | InfrastructureError = inspect_job(job)
        except InfrastructureError as error:
            about, settings = error, replace(settings, setup=None, teardown=None)

    def body(run: Run) -> None:
        run.out.masker.add(job.connection.secrets)
        if isinstance(about, InfrastructureError):
            raise about
        run.notice(f"testing commit {checkout.commit[:12]} in builds of {job.url()}")
        if is_auto:
            run.notice(f"-j auto cannot measure other agents, so up to {slots} builds run at once")
        if checkout.untracked:
            run.notice(f"worker builds do not see these uncommitted files: {some(checkout.untracked, 5)}")
        if os.environ.get(variable := frameworks.traits_of(framework).options_variable):
            run.notice(f"worker builds do not see this {variable}; set it in the worker job, or use jr.toml")
        if not about.concurrent_build and slots > 1:
            run.notice(f"{job.name} runs one build at a time; 'jr jenkins create-job' allows concurrent builds")
        run.host.purpose = "list"
        coverage.measure_a_part(run)
        run.stages.list_all()
        if checks := list(run.discovery.bundles):
            raise UsageError(f"no worker build has all the tests for {some(checks)}", "switch that off, or use shards")
        # A build is no session that goes on, so a file's tests need not wait for each other.
        plan = replace(run.plan(), sessions=False)
        if head(settings.cwd) != checkout.commit:
            raise InfrastructureError("another commit was checked out while the tests were listed", "run again")
        covered = coverage.Sum()
        collector = Collector(job, checkout.commit, run.out, run.problems, covered.add)
        run.execute(plan, BuildExecutor(run.host, job, about, selection, collector, Pace()))
        covered.conclude(run, run.record())

    return conduct(settings, progress, body)
