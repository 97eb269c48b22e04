"""Starts pytest in the user's interpreter."""

from __future__ import annotations

import atexit
import gc
import json
import os
import sys
from contextlib import suppress

from jenkins_resilient.worker import fork_hooks
from jenkins_resilient.worker.channel import Channel, take_address

_USAGE_ERROR = 4


def main(orders_file: str) -> None:
    # Nearly all that start-up and collection allocate stays alive, so looking for garbage in it is wasted time.
    usual = gc.get_threshold()
    gc.set_threshold(1_000_000)
    with open(orders_file, encoding="utf-8") as file:
        orders = json.load(file)
    if orders["seeded"]:
        del os.environ["PYTHONHASHSEED"]
    fork_hooks.install()
    channel = Channel(take_address())
    try:
        import pytest
    except ImportError as error:
        channel.send({"unusable": f"cannot import pytest ({error})"})
        sys.exit(_USAGE_ERROR)
    if int(pytest.__version__.split(".")[0]) < 7:
        channel.send({"unusable": f"has pytest {pytest.__version__}"})
        sys.exit(_USAGE_ERROR)
    from jenkins_resilient.worker.template import Template

    # Last, so that imports that need `python -m pytest` work, and yet nothing that `pytest` would find is shadowed.
    sys.path.append(os.getcwd())
    sys.argv = [os.path.join(os.path.dirname(pytest.__file__), "__main__.py"), *orders["args"]]
    status = pytest.main(orders["args"], plugins=[Template(channel, orders, usual)])
    # Leave without waiting for threads that the tests leaked.
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    os._exit(int(status))
