"""The executor of a framework, and what `jr why` can use of one whose tool runs any tests in any order."""

import json
from abc import abstractmethod
from collections.abc import Sequence

from msgspec.structs import replace

from jenkins_resilient.frameworks.adapter import Adapter
from jenkins_resilient.model import Case, Discovery
from jenkins_resilient.processes.slots import LocalExecutor


class Plain(Adapter):
    """The tool without jr in it. Each of its cases holds a whole command."""

    @property
    @abstractmethod
    def draws_seeds(self) -> bool: ...

    @abstractmethod
    def hash_seed(self, seed: int) -> dict[str, str]:
        """The variables for this seed. 0 stands for the run's own."""

    @abstractmethod
    def address(self, case: Case) -> str:
        """The argument that selects it."""

    @abstractmethod
    def argv(self, tests: Sequence[Case], imports: Sequence[str] = (), seed: int = 0) -> list[str]:
        """The command that runs the tests in this order, with these files loaded too. It is empty if there is none."""

    def case_for(self, test: Case, argv: Sequence[str]) -> Case:
        return replace(test, selector=json.dumps(argv))

    def reproduce(self, case: Case) -> Sequence[str]:
        argv: list[str] = json.loads(case.selector)
        return argv

    def discover(self) -> Discovery:
        return Discovery(())


class Suite(LocalExecutor):
    def plain(self) -> Plain | None:
        return None

    def keep_sessions(self) -> bool:
        """From now on, run each job without `env` in a fork of its slot's session. Say whether that can be done."""
        return False
