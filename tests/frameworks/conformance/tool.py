"""What the conformance suite must know of a tool: how its tests are written."""

from abc import ABC, abstractmethod


class Tool(ABC):
    """Each text is a statement in the tool's language, for the body of a test."""

    name: str
    fail: str
    """Fail with the message "out of stock"."""
    skip: str
    crash: str
    """Kill the process."""
    hang: str
    leave_file: str
    """Write JR_ATTEMPT to the file flaky.txt in JR_ARTIFACTS."""
    remember: str
    recall: str
    """Fail, in another way than `fail`, unless an earlier test of the unit has run `remember` in this process."""
    nothing: tuple[str, ...]
    """The arguments of `jr run` that select no test."""
    retries_single_tests = True
    row_names = ("one", "two")
    """What the ids of the rows of `write_rows` end with."""

    @abstractmethod
    def prepare(self, project):
        """Make a project in which the tool's own retries and cache are on."""

    @abstractmethod
    def note(self, name):
        """The statement that appends `name` and a newline to the file that RUNS names."""

    @abstractmethod
    def at_first(self, statement):
        """The statement that runs this one only if JR_ATTEMPT is 1."""

    @abstractmethod
    def write(self, project, unit, tests, after=""):
        """Write a unit, given each test's statements by its name. `after` runs once after them, outside any test.

        Return the path that `jr run` and a rule take for the unit.
        """

    @abstractmethod
    def write_rows(self, project, unit, statement):
        """Write a test with the parameters "one" and "two". Each is noted, and "two" then runs the statement."""

    @abstractmethod
    def write_unloadable(self, project, unit):
        """Write a unit that cannot be loaded or compiled."""
