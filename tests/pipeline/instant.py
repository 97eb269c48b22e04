"""Steps that start no process and read no clock, so that a build is quick and its seed alone decides the order."""

import json
import re
import shlex
import shutil
from contextlib import nullcontext

from jenkins_resilient import __version__
from tests.pipeline.steps import Steps, jr_arguments

# Far more turns than any branch needs to get from its start to its first wait.
TURNS_IN_A_SECOND = 1000


class InstantSteps(Steps):
    """Its `jr` leaves the files that the step reads, and adds the variable CELL to the report and to the history."""

    def _outside_groovy(self):
        return nullcontext()

    def _pass(self, turns):
        for _ in range(turns):
            self._build.turns.switch(self._context.branch)

    def _pause(self, seconds):
        self._pass(1)

    def sleep(self, **how):
        self._pass(TURNS_IN_A_SECOND if how["unit"] == "SECONDS" else 1)
        self._wait(lambda: True)

    def checkout(self, scm, changelog=True, poll=True):
        self._build.lines.append(f"checkout with changelog={changelog}")

    def _shell(self, script, flags, returnStdout=False, **how):
        context = self._context
        for folders in re.findall(r"rm -rf (.*) \|\|", script):
            for folder in shlex.split(folders):
                shutil.rmtree(context.cwd / folder, ignore_errors=True)
        if returnStdout and how.get("label") == "jr jenkins":
            return self._answer(jr_arguments(script, context.cwd))
        if returnStdout:
            return f"jr {__version__}\nat:0" if "--version" in script else ""
        if how["label"] == "Set up":
            return 0
        arguments = jr_arguments(script, context.cwd)
        self._build.commands.append((context, arguments))
        self._pass(self._build.turns.random.randrange(4))
        status = self._jenkins.before(self._build, context, "jr", arguments)
        # An abort or a lost agent strikes here.
        self._wait(lambda: True)
        if status is None:
            self.leave_files(arguments)
        return status or 0

    def _answer(self, arguments):
        """Its histories have no note of the builds that they hold, and no variable is secret."""
        copied = (self._context.cwd / arguments[-1]).glob("*") if "newest" in arguments else None
        return "" if copied is None else str(max((int(folder.name) for folder in copied), default=0))

    def leave_files(self, arguments):
        options = dict(each.split("=", 1) for each in arguments if "=" in each)
        cell, cwd = self._context.env.get("CELL", "-"), self._context.cwd
        if arguments[0] == "plan":
            self.writeFile(options["--output"], "{}", "UTF-8")
            self.writeFile(
                f"{options['--output']}.count", self._context.env.get("SHARDS", options["--shards"]), "UTF-8"
            )
        elif arguments[:3] == ["jenkins", "step", "finish"]:
            self.writeFile(f"{arguments[3]}/history.html", cell, "UTF-8")
        elif "--shard" in options:
            self.writeFile(f"{options['--out']}/results.json", "{}", "UTF-8")
        else:
            history = cwd / options["--history"]
            known = history.read_text() if history.exists() else ""
            if arguments[0] == "history" or "take" in arguments:
                copies = (file for each in arguments[3:] for file in (cwd / each, *(cwd / each).rglob("*.db")))
                texts = [file.read_text() for file in copies if file.is_file()]
                self.writeFile(history, max([known, *texts], key=len), "UTF-8")
                return
            self.writeFile(history, f"{known}{cell}\n", "UTF-8")
            summary = {"exit_status": 0, "summary": cell, "counts": {}, "tests": {}}
            self.writeFile(f"{options['--out']}/summary.json", json.dumps(summary), "UTF-8")
            self.writeFile(f"{options['--out']}/report.html", cell, "UTF-8")
            self.writeFile(f"{options['--out']}/junit.xml", f'<suite><testcase name="{cell}"/></suite>', "UTF-8")
