"""Names the owners of a run's failed, regressed and flaky tests."""

from pathlib import Path

from msgspec.structs import replace

from jenkins_resilient.errors import JrError
from jenkins_resilient.model import RunRecord, Verdict

_OWNED = (Verdict.FAILED, Verdict.REGRESSED, Verdict.FLAKY)


def with_owners(record: RunRecord, root: Path) -> RunRecord:
    """The record with those tests' owners. A CODEOWNERS file that cannot be read gives a notice."""
    if not any(test.verdict in _OWNED for test in record.tests):
        return record
    from jenkins_resilient.store.codeowners import Codeowners

    try:
        owners = Codeowners(root)
        tests = [
            replace(test, owners=owners.of(test.id, test.case.file)) if test.verdict in _OWNED else test
            for test in record.tests
        ]
    except JrError as error:
        return replace(record, notices=(*record.notices, f"the tests' owners are not known: {error}"))
    return replace(record, tests=tuple(tests))
