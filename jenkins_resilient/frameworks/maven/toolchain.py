"""Finds Maven, and compiles our Java classes against it."""

import hashlib
import os
import re
import shutil
import zipfile
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from jenkins_resilient.errors import InfrastructureError, UsageError
from jenkins_resilient.frameworks.protocol import Command, Tools
from jenkins_resilient.store.files import excerpt, replacing, upwards, writing

_SOURCES = sorted(Path(__file__).parent.glob("*.java"))
_WRAPPER = "mvnw.cmd" if os.name == "nt" else "mvnw"
_COMPILER_OPTIONS = ("-J-XX:TieredStopAtLevel=1", "-proc:none", "-nowarn", "-source", "8", "-target", "8")


def nearest(folder: Path, name: str) -> Path | None:
    """A file in this folder or above it, within the repository."""
    return next(filter(Path.is_file, (each / name for each in upwards(folder))), None)


def find_maven(tools: Tools) -> tuple[str, ...]:
    """The project's wrapper if it has one."""
    if wrapper := nearest(tools.settings.cwd, _WRAPPER):
        return (str(wrapper),) if os.access(wrapper, os.X_OK) else ("sh", str(wrapper))
    if program := shutil.which("mvn", path=tools.environment.get("PATH")):
        return (program,)
    raise UsageError("cannot find mvn", "install Maven and put it on PATH, or add mvnw to the project")


def maven_home(tools: Tools, maven: tuple[str, ...], folder: Path) -> Path:
    ended = tools.run(Command((*maven, "--batch-mode", "--version"), folder))
    said = excerpt(ended.output, 4000)
    if ended.status or not (home := re.search(r"Maven home: (.+)", said)):
        raise UsageError(f"{maven[-1]} does not start: {said.strip()}", "check Maven, the JDK and JAVA_HOME")
    return Path(home[1].strip())


def _compile(tools: Tools, home: Path, jar: Path) -> None:
    jdk = tools.environment.get("JAVA_HOME")
    javac = shutil.which("javac", path=os.path.join(jdk, "bin") if jdk else tools.environment.get("PATH"))
    if not javac:
        raise UsageError("cannot find javac", "install a JDK, and point JAVA_HOME or PATH to it")
    classes = jar.with_suffix("")
    with writing(classes):
        classes.mkdir()
    libraries = os.pathsep.join(map(str, sorted([*home.glob("lib/*.jar"), *home.glob("boot/*.jar")])))
    argv = (javac, *_COMPILER_OPTIONS, "-cp", libraries, "-d", str(classes), *map(str, _SOURCES))
    ended = tools.run(Command(argv, classes))
    if ended.status:
        message = f"cannot compile jr's Maven extension: {excerpt(ended.output, 2000).strip()}"
        raise UsageError(message, "use Maven 3.3 or later and JDK 8 or later")
    with writing(jar), zipfile.ZipFile(jar, "w") as archive:
        archive.writestr("META-INF/sisu/javax.inject.Named", "jenkinsresilient.Extension\n")
        for file in classes.rglob("*.class"):
            archive.write(file, file.relative_to(classes))


def our_jar(tools: Tools, maven: tuple[str, ...], folder: Path) -> Path:
    """Compiled once for each user and release. The run has a copy of its own, in case the cache is cleared."""
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in _SOURCES)).hexdigest()[:16]
    name, jar = f"maven-{digest}.jar", tools.scratch / "jr-maven.jar"
    cached = None
    with suppress(OSError, RuntimeError):  # The latter is for a user without a home, as in many containers.
        cached = user_cache_path("jenkins-resilient", appauthor=False) / name
        if zipfile.is_zipfile(cached):
            return Path(shutil.copyfile(cached, jar))
    _compile(tools, maven_home(tools, maven, folder), jar)
    if cached:
        with suppress(InfrastructureError), replacing(cached) as file:
            file.write(jar.read_bytes())
    return jar
