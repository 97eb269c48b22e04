"""The JVM in which pipelines run: Groovy 2.4.21 with the CPS transformer of Jenkins, both from Maven Central."""

import fcntl
import hashlib
import json
import os
import subprocess
import tempfile
from pathlib import Path

from tests.support import REPOSITORY, require, unavailable

ENGINE = Path(__file__).with_name("engine")
OPENED = ("java.lang", "java.util", "java.io", "java.math", "java.util.regex", "java.lang.reflect")


def class_path():
    """Maven takes longer to start than a build does to run, so its answer is kept."""
    pom = ENGINE / "pom.xml"
    kept = Path(tempfile.gettempdir(), f"jr-engine-{os.getuid()}-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}")
    with pom.open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (kept.exists() and all(map(os.path.isfile, kept.read_text().split(os.pathsep)))):
            command = [require("mvn"), "-B", "-q", "-f", pom, "dependency:build-classpath", f"-Dmdep.outputFile={kept}"]
            quick = {"MAVEN_OPTS": f"{os.environ.get('MAVEN_OPTS', '')} -XX:TieredStopAtLevel=1"}
            if (maven := subprocess.run(command, capture_output=True, text=True, env=os.environ | quick)).returncode:
                unavailable(f"Maven cannot get groovy-cps: {maven.stdout[-2000:]}")
        return kept.read_text()


class Groovy:
    def __init__(self):
        java = [require("java"), "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xss16m", "-Dfile.encoding=UTF-8"]
        java += [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED]
        command = [*java, "-cp", class_path(), "groovy.ui.GroovyMain", ENGINE / "Engine.groovy", REPOSITORY / "vars"]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def ask(self, **command):
        print(json.dumps(command), file=self._process.stdin, flush=True)
        reply = json.loads(self._process.stdout.readline())
        assert "fault" not in reply, reply["fault"]
        assert not reply.get("mismatches"), f"a method that CPS cannot follow got a closure: {reply['mismatches']}"
        return reply

    def close(self):
        self._process.communicate(timeout=60)
