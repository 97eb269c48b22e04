import os
from pathlib import Path

import pytest

from tests.support import Project, require

PROJECTS = Path(__file__).parent / "projects"


class Shop(Project):
    def run(self, *args, **env):
        """Also gives what ran: a list of (name, attempt, process)."""
        trace = self.path / "trace"
        trace.write_text("")
        ran = self.jr("run", *args, env={"TRACE": str(trace), **env})
        lines = (line.split("\t") for line in trace.read_text().splitlines())
        return ran, [(name, int(attempt), process) for name, attempt, process in lines]


@pytest.fixture(scope="session")
def new_shop(tmp_path_factory):
    # jr's classes are compiled into it, once for all of xdist's workers.
    home = tmp_path_factory.getbasetemp()
    cache = (home.parent if "PYTEST_XDIST_WORKER" in os.environ else home) / "jvm-cache"

    def make(program, source="shop"):
        require(program)
        shop = Shop(tmp_path_factory.mktemp(program) / "the shop").copy(PROJECTS / source)
        # These JVMs live for a second, and the optimising compiler would double what they cost.
        shop.env |= {"XDG_CACHE_HOME": str(cache), "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}
        if program == "gradle":
            (shop.path / "pom.xml").unlink(missing_ok=True)
        return shop

    return make
