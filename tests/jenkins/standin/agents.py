"""Runs a freestyle build as an agent does: shell steps in a workspace, and then the archiver."""

import re
import subprocess
import tempfile

from tests import aborting

_MACRO = re.compile(r"\$(\w+|\{[\w.]+\}|\$)")


def expand(text, variables):
    return _MACRO.sub(lambda match: "$" if match[1] == "$" else variables.get(match[1].strip("{}"), match[0]), text)


def _environment(build, base):
    variables = base | {
        "JOB_NAME": build.job.name,
        "BUILD_NUMBER": str(build.number),
        "WORKSPACE": str(build.workspace),
        "JENKINS_SERVER_COOKIE": "1",
        "NODE_NAME": "agent-1",
    }
    for name, value in build.values.items():
        variables[name] = expand(value, variables)
    return {name: value for name, value in variables.items() if value}


def _step(script, build, environment):
    with tempfile.NamedTemporaryFile("w", suffix=".sh", encoding="utf-8") as file, tempfile.TemporaryFile() as output:
        file.write(f"\n{script}")
        file.flush()
        pipes = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        process = subprocess.Popen(["/bin/sh", "-xe", file.name], cwd=build.workspace, env=environment, **pipes)
        while process.poll() is None:
            if build.interrupted.wait(0.02):
                aborting.lose(process) if build.agent_died else aborting.abort(process)
                process.wait()
        output.seek(0)
        build.console += output.read()
    return process.returncode == 0


def run_steps(build, base_environment):
    """Return whether every step succeeded."""
    build.workspace.mkdir(parents=True, exist_ok=True)
    environment = _environment(build, base_environment)
    succeeded = all(_step(script, build, environment) for script in build.job.scripts)
    if build.agent_died:
        build.console += b"FATAL: command execution failed\njava.nio.channels.ClosedChannelException\n"
        return False
    if not succeeded:
        build.console += b"Build step 'Execute shell' marked build as failure\n"
    build.console += b"Archiving artifacts\n"
    for pattern in filter(None, re.split(r"[,\s]+", build.job.archived)):
        for file in filter(lambda path: path.is_file(), build.workspace.glob(pattern)):
            build.artifacts[file.relative_to(build.workspace).as_posix()] = file.read_bytes()
    return succeeded
