"""Puts jr's results and the build tools' own reports into one form, so that they can be compared."""

import re
from collections import Counter

from jenkins_resilient.store.junit_reader import read_report

_ADDRESS = re.compile(r"@[0-9a-f]{4,8}\b")  # That of an object differs from run to run, so jr leaves it out.


def reported(project):
    """A count of (classname, name, outcome) in every report that is where Surefire or Gradle would write it."""
    paths = [*project.glob("**/target/*-reports/TEST-*.xml"), *project.glob("**/build/test-results/*/TEST-*.xml")]
    entries = (entry for path in paths for entry in read_report(path).entries)
    return Counter(
        (entry.case.classname, _ADDRESS.sub("", entry.case.name), str(entry.attempts[0].outcome)) for entry in entries
    )


def first_attempts(results):
    """The same from results.json."""
    return Counter(
        (test["case"].get("classname", ""), test["case"].get("name", ""), test["attempts"][0]["outcome"])
        for test in results["tests"]
        if test["attempts"]
    )
