import os
from pathlib import Path

import pytest

from tests.support import Project, require

SHOP = Path(__file__).parent / "projects" / "shop"


class Shop(Project):
    def run(self, *args, **env):
        """Also gives what ran: a list of (name, attempt, process)."""
        trace = self.path / "trace"
        trace.write_text("")
        ran = self.jr("run", "-j2", *args, env={"TRACE": str(trace), **env})
        lines = (line.split("\t") for line in trace.read_text().splitlines())
        return ran, [(name, int(attempt), process) for name, attempt, process in lines]


@pytest.fixture(scope="session")
def new_shop(tmp_path_factory):
    require("mvn")
    # jr's extension is compiled into it, once for all of xdist's workers.
    home = tmp_path_factory.getbasetemp()
    cache = (home.parent if "PYTEST_XDIST_WORKER" in os.environ else home) / "maven-cache"

    def make(source=SHOP):
        shop = Shop(tmp_path_factory.mktemp("maven") / "the shop").copy(source)
        # These JVMs live for a second, and the optimising compiler would double what they cost.
        shop.env |= {"XDG_CACHE_HOME": str(cache), "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}
        return shop

    return make
