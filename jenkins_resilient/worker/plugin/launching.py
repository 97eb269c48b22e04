"""Starts pytest in the user's interpreter."""

from __future__ import annotations

import faulthandler
import gc
import json
import os
import sys
import threading

from jenkins_resilient.worker.channel import Channel, take_address
from jenkins_resilient.worker.plugin.messages import FORK_SERVER, FromPytest, Launch

_USAGE_ERROR = 4
_SECONDS_FOR_THREADS = 2.0  # Enough for a pool that is shutting down.


def main(launch_file: str) -> None:
    # Most of what start-up and collection allocate stays alive, so each object is looked at only once.
    usual = gc.get_threshold()
    gc.set_threshold(10_000, 1_000_000)
    channel = Channel(take_address())
    try:
        import pytest
    except ImportError as error:
        channel.send(FromPytest(unusable=f"cannot import pytest ({error})"))
        sys.exit(_USAGE_ERROR)
    if int(pytest.__version__.split(".")[0]) < 7:
        channel.send(FromPytest(unusable=f"has pytest {pytest.__version__}"))
        sys.exit(_USAGE_ERROR)
    from jenkins_resilient.worker.plugin import outcomes
    from jenkins_resilient.worker.plugin.session import Session

    if launch_file == FORK_SERVER:
        from jenkins_resilient.worker.plugin import fork_server

        launch_file = fork_server.serve(channel)
        channel = Channel(take_address())
    with open(launch_file, encoding="utf-8") as file:
        launch: Launch = json.load(file)
    if launch["hash_seeded"]:
        del os.environ["PYTHONHASHSEED"]
    # Last, so that imports that need `python -m pytest` work, and yet nothing that `pytest` would find is shadowed.
    sys.path.append(os.getcwd())
    sys.argv = [os.path.join(os.path.dirname(pytest.__file__), "__main__.py"), *launch["args"]]
    session = Session(channel, launch, usual)
    raised: BaseException | None = None
    try:
        status = int(pytest.main(launch["args"], plugins=session.plugins))
    except SystemExit as leaving:
        status = outcomes.exit_status(leaving)
        raised = leaving if status else None
    except BaseException as error:
        sys.stderr.write(outcomes.stack(error))
        status, raised = 1, error
    _leave(0 if session.conclude(status, raised) else status, ran_tests=session.has_job)


def _leave(status: int, *, ran_tests: bool) -> None:
    """After tests, exit handlers and the interpreter's shutdown run as under pytest, since either may crash."""
    from jenkins_resilient.worker.plugin import internals

    faulthandler.enable(2)
    if not ran_tests:
        internals.leave_now(status)
    if _has_other_threads():
        # Python would wait for ever for a thread that a test has leaked.
        timer = threading.Timer(_SECONDS_FOR_THREADS, lambda: _has_other_threads() and internals.leave_now(status))
        timer.daemon = True
        timer.start()
    gc.freeze()
    sys.exit(status)


def _has_other_threads() -> bool:
    return any(not thread.daemon and thread is not threading.main_thread() for thread in threading.enumerate())
