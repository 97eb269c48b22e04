"""Turns what an inquiry has proved into the answer for the user."""

from collections.abc import Iterator

from jenkins_resilient.frameworks import traits_of
from jenkins_resilient.policy.diagnosis.explanations import Diagnosis, Explanation
from jenkins_resilient.policy.diagnosis.trials import ALONE, Ability
from jenkins_resilient.reports import diagnosis as words
from jenkins_resilient.runs.lifecycle import Run
from jenkins_resilient.runs.why.lab import ProcessLab
from jenkins_resilient.runs.why.place import Place
from jenkins_resilient.runs.why.reproducing import Reproducer

_PROVING_REPEATS = 100


def _left_out(framework: str, lab: ProcessLab, place: Place) -> Iterator[str]:
    if not lab.plain:
        yield f"other orders within one process, and the effect of loading a file: {framework} does not allow it"
    if Ability.SEEDS not in lab.abilities:
        fixed = traits_of(framework).hash_seeds
        yield "other seeds: " + ("PYTHONHASHSEED is fixed" if fixed else f"jr cannot set them for {framework}")
    elif not lab.plain:
        yield "other seeds than PYTHONHASHSEED: jr does not know how the command draws them"
    if Ability.TWO_SLOTS not in lab.abilities:
        yield "beside other tests: the settings allow only one slot"
    if place.obstacle:
        yield f"setting the project's files back between trials: {place.obstacle}"


def answer(run: Run, lab: ProcessLab, place: Place, found: Explanation, seconds: float) -> Diagnosis:
    """The place still holds the files of the inquiry's last trial."""

    def shown(text: str) -> str:
        return run.out.masker.text(place.at_home(text))

    reproducer = Reproducer(lab, run.suite, place.settings)
    written = place.written() if found.outlives and not found.out_of_reach else []
    needs_new_folder = found.failing == ALONE and found.outlives and place.wrote_temporary()
    command = reproducer.command(found, new_temporary_folder=needs_new_folder)
    failure = lab.failures.get(found.failing) or next(iter(lab.failures.values()), None)
    return Diagnosis(
        id=lab.test.id,
        cause=found.cause,
        culprits=found.culprits,
        summary=words.summary(found, lab.test),
        evidence=found.evidence,
        message=shown(failure.message) if failure else "",
        reproduce=shown(command),
        remedy=shown(words.remedy(found, lab.test, written, reproducer.repeating((), _PROVING_REPEATS))),
        left_out=(*_left_out(run.framework, lab, place), *map(words.unfinished, found.unfinished)),
        notes=(*found.notes, *words.notes(found, bool(lab.failures), bool(run.settings.setup))),
        seconds=round(seconds, 3),
    )
