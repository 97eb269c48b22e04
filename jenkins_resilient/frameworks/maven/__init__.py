"""Maven's Surefire and Failsafe.

Maven runs once, with an extension (`Extension.java`) that records the JVM which each plugin execution would fork. A
job is that JVM again, in which `Runner.java` drives the project's own Surefire provider and writes a journal.
"""

from jenkins_resilient.frameworks.maven.framework import Maven
from jenkins_resilient.frameworks.protocol import Framework, Tools


def create(tools: Tools) -> Framework:
    return Maven(tools)
