"""The few things for which pytest or Python has no public way. Each is the same from pytest 7 to 9."""

from __future__ import annotations

import atexit
import inspect
import os
import sys
import threading
import weakref
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

import pytest

TMP_PATH_MODULE = "_pytest.tmpdir"


def silence(config: pytest.Config, plugin: object, keep: Collection[str] = ()) -> None:
    """Stop calling a plugin's hooks, while others can still look it up."""
    for hook in (config.pluginmanager.get_hookcallers(plugin) if plugin else None) or ():
        if hook.name not in keep:
            hook._remove_plugin(plugin)


def descriptor_captures(config: pytest.Config) -> list[Any]:
    """What captures descriptors 1 and 2; nothing under -s or --capture=sys."""
    capturing = getattr(config.pluginmanager.get_plugin("capturemanager"), "_global_capturing", None)
    return [capturing.out, capturing.err] if capturing and hasattr(capturing.out, "targetfd_save") else []


def redirect_capture(capture: Any, descriptor: int, read: Callable[[], str]) -> None:
    """Have it write to this descriptor, and take what is new from `read`."""
    os.dup2(descriptor, capture.tmpfile.fileno(), inheritable=False)
    capture.snap = read


def redirect_uncaptured(config: pytest.Config, descriptor: int) -> None:
    """Send all that is not captured to this descriptor."""
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    for capture in descriptor_captures(config):
        os.dup2(descriptor, capture.targetfd_save, inheritable=False)


def count_finalizers(fixture: Any) -> int:
    return len(fixture._finalizers)


def fixture_being_finished(frame: FrameType) -> Any:
    """The definition of the fixture that this frame of pytest's tears down, if it does."""
    if frame.f_code.co_name == "finish" and frame.f_globals.get("__name__") == "_pytest.fixtures":
        return frame.f_locals.get("self")
    return None


def use_temporary_folder(config: Any, folder: str) -> None:
    """Have `tmp_path` and its kin made under this folder, which pytest creates when it is first needed."""
    factory = getattr(config, "_tmp_path_factory", None)
    if factory is not None:
        factory._given_basetemp = Path(folder)
        factory._basetemp = None


def keeps_temporary_folders(config: Any) -> bool:
    """Before pytest 7.3 it always does."""
    factory = config._tmp_path_factory
    return getattr(factory, "_retention_policy", "all") != "none" and getattr(factory, "_retention_count", 1) > 0


def spare_temporary_folder(config: Any) -> None:
    """Under the policy "failed", pytest takes a test that was interrupted for one that passed."""
    if getattr(getattr(config, "_tmp_path_factory", None), "_retention_policy", "") == "failed":
        config._tmp_path_factory._retention_policy = "all"


def release_fixture_values(item: Any) -> None:
    if hasattr(item, "_request"):
        item._request = False
        item.funcargs = None


def tear_down_everything(session: pytest.Session) -> None:
    session._setupstate.teardown_exact(None)


def forget_finalizers() -> None:
    """Those that are made from now on still run at exit."""
    finalize: Any = weakref.finalize
    for finalizer in list(finalize._registry):
        finalizer.atexit = False


def renew_native_thread_id() -> None:
    """A fork would otherwise keep its parent's."""
    threading.main_thread()._native_id = threading.get_native_id()  # type: ignore[attr-defined]


def count_cleanups(config: Any) -> int:
    """pytest 8.4 has moved them from a list into an ExitStack."""
    return len(config._cleanup if hasattr(config, "_cleanup") else config._cleanup_stack._exit_callbacks)


def count_plugins(config: Any) -> int:
    """The public ways copy the list, and so have a fork copy the page of each plugin."""
    return len(config.pluginmanager._name2plugin)


def leave_now(status: int) -> NoReturn:
    """Run the exit handlers, but not the rest of the interpreter's shutdown."""
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    os._exit(status)


def _rewriter() -> Any:
    return sys.modules.get("_pytest.assertion.rewrite")


@contextmanager
def rewriting_with(function: Callable[[Path, pytest.Config], Any]) -> Iterator[Any]:
    """Stand in for the function that compiles a test module, and yield it; or None if this pytest's is different."""
    module = _rewriter()
    original = getattr(module, "_rewrite_test", None)
    if original is None or list(inspect.signature(original).parameters) != ["fn", "config"]:
        yield None
        return
    module._rewrite_test = function
    try:
        yield original
    finally:
        module._rewrite_test = original


def is_rewritten(file: Path) -> bool:
    """Whether pytest's cache seems to have this module."""
    with suppress(AttributeError, OSError):
        cached: Path = _rewriter().get_cache_dir(file) / (file.stem + _rewriter().PYC_TAIL)
        return cached.stat().st_mtime >= file.stat().st_mtime
    return False
