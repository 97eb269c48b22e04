"""What lister.cjs says of a project."""

from jenkins_resilient.model import Value


class Test(Value, frozen=True):
    key: str
    """Playwright's own id, a digest of the project, the file and the titles."""
    id: str
    file: str
    """With its project."""
    path: str
    """From the root."""
    project: str
    classname: str
    titles: tuple[str, ...]
    tags: frozenset[str]
    ordered: str
    """The name of the file or block whose tests run in order with it; empty for a parallel test."""
    serial: str
    """The name of the serial block that is retried whole with it, if there is one."""
    retries: int

    @property
    def unit(self) -> str:
        return self.ordered or self.id


class Project(Value, frozen=True):
    name: str
    dependencies: tuple[str, ...]
    teardown: str
    trace: str
    video: str


class LoadError(Value, frozen=True):
    file: str
    message: str
    detail: str


class Listing(Value, frozen=True, rename="camel"):
    tests: tuple[Test, ...]
    errors: tuple[LoadError, ...]
    projects: tuple[Project, ...] = ()
    workers: int = 1
    max_failures: int = 0
    fail_on_flaky: bool = False
