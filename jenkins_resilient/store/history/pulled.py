"""A history's note of the builds that were pulled into it, so that the next pull can leave those out."""

from jenkins_resilient.model import Value


class Pulled(Value, frozen=True):
    """The history holds all that the job's builds numbered under `below` have archived, but for those in `running`."""

    job: str
    below: int = 1
    running: tuple[int, ...] = ()

    def lacks(self, build: int) -> bool:
        return build >= self.below or build in self.running
