"""Puts jr's results and Surefire's own reports into one form, so that they can be compared."""

from collections import Counter

from jenkins_resilient.store.junit_reader import read_report


def surefire_results(project):
    """A count of (classname, name, outcome) in every report under a project."""
    entries = (entry for path in project.glob("**/target/*-reports/TEST-*.xml") for entry in read_report(path).entries)
    return Counter((entry.case.classname, entry.case.name, str(entry.attempts[0].outcome)) for entry in entries)


def first_attempts(results):
    """The same from results.json."""
    return Counter(
        (test["case"].get("classname", ""), test["case"].get("name", ""), test["attempts"][0]["outcome"])
        for test in results["tests"]
    )
