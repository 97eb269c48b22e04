"""Compiles our Java classes against the libraries that a project has, once for each user."""

import hashlib
import os
import shutil
import zipfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from jenkins_resilient.errors import InfrastructureError, UsageError
from jenkins_resilient.frameworks.adapter import Command, Tools
from jenkins_resilient.store.files import excerpt, replacing, writing

JAVA = Path(__file__).parent / "java"
_OPTIONS = ("-proc:none", "-implicit:none", "-nowarn", "-encoding", "UTF-8", "-source", "8", "-target", "8")


def argument_file(path: Path, words: Sequence[str]) -> str:
    """Write words to a file for java or javac, and give the argument that names it."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r"})
    path.write_bytes(os.fsencode("".join(f'"{word.translate(escapes)}"\n' for word in words)))
    return f"@{path}"


def _compiler(tools: Tools, java: str) -> str:
    """Find javac. That beside the tests' own java can read their libraries, however new those are."""
    home = tools.environment.get("JAVA_HOME")
    places = [os.path.dirname(java), home and os.path.join(home, "bin"), tools.environment.get("PATH")]
    if javac := shutil.which("javac", path=os.pathsep.join(filter(None, places))):
        return javac
    raise UsageError("cannot find javac", "install a JDK, and point JAVA_HOME or PATH to it")


def compiled(
    tools: Tools,
    sources: Sequence[Path],
    libraries: Callable[[], Sequence[str]],
    *,
    variant: str = "",
    java: str = "",
    resources: Mapping[str, str] | None = None,
) -> Path:
    """A jar in the run's own folder. `variant` tells apart libraries for which one jar would not serve."""
    digest = hashlib.sha256(b"".join([variant.encode(), *map(Path.read_bytes, sources)])).hexdigest()[:16]
    jar, cached = tools.scratch / f"jr-{digest}.jar", None
    if jar.exists():
        return jar
    with suppress(OSError, RuntimeError):  # The latter is for a user without a home, as in many containers.
        cached = user_cache_path("jenkins-resilient", appauthor=False) / jar.name
        if zipfile.is_zipfile(cached):
            return Path(shutil.copyfile(cached, jar))
    classes = jar.with_suffix("")
    words = [*_OPTIONS, "-cp", os.pathsep.join(libraries()), "-d", str(classes), *map(str, sources)]
    with writing(classes):
        classes.mkdir()
        argv = (_compiler(tools, java), "-J-XX:TieredStopAtLevel=1", argument_file(jar.with_suffix(".txt"), words))
    ended = tools.run(Command(argv, classes))
    if ended.status:
        message = f"cannot compile jr's Java classes for this project: {excerpt(ended.output, 2000).strip()}"
        raise UsageError(message, "use at least Maven 3.6, JDK 8, JUnit 4.12, and TestNG 7")
    with writing(jar), zipfile.ZipFile(jar, "w") as archive:
        for name, text in (resources or {}).items():
            archive.writestr(name, text)
        for file in classes.rglob("*.class"):
            archive.write(file, file.relative_to(classes))
    if cached:
        with suppress(InfrastructureError), replacing(cached) as copy:
            copy.write(jar.read_bytes())
    return jar
