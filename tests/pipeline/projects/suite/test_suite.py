"""Four tests. The variables FLAKY, BROKEN and STUCK name those that misbehave."""

import os
import time
from pathlib import Path

import pytest


@pytest.mark.parametrize("name", ["a", "b", "c", "d"])
def test(name):
    meeting, attempt = Path(os.environ["MEETING"]), int(os.environ["JR_ATTEMPT"])
    with (meeting / "attempts").open("a") as attempts:
        print(name, attempt, os.environ["NODE_NAME"], file=attempts)
    print(f"output of {name}")
    assert "JENKINS_API_TOKEN" not in os.environ
    if name in os.environ.get("STUCK", "") and not (meeting / f"stuck-{name}").exists():
        (meeting / f"draft-{name}").write_text(os.environ["NODE_NAME"])
        (meeting / f"draft-{name}").rename(meeting / f"stuck-{name}")
        time.sleep(600)
    assert name not in os.environ.get("BROKEN", "")
    assert name not in os.environ.get("FLAKY", "") or attempt > 1
