"""The things for which pytest or Python has no public way. Each is the same from pytest 7 to 9."""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

import pytest

forget_exit_handlers, run_exit_handlers = atexit._clear, atexit._run_exitfuncs


def silence(config: pytest.Config, plugin: object, keep: Collection[str] = ()) -> None:
    """Stop calling a plugin's hooks, while others can still look it up."""
    for hook in (config.pluginmanager.get_hookcallers(plugin) if plugin else None) or ():
        if hook.name not in keep:
            hook._remove_plugin(plugin)


def watch(target: object, name: str, touched: Callable[[], None]) -> None:
    """Have `touched` called whenever this attribute of this one object is read or set."""

    def read(self: object) -> object:
        touched()
        return vars(self)[name]

    def write(self: object, value: object) -> None:
        touched()
        vars(self)[name] = value

    if hasattr(target, name):
        target.__class__ = type(type(target).__name__, (type(target),), {name: property(read, write)})


def descriptor_captures(config: pytest.Config) -> list[Any]:
    """What captures descriptors 1 and 2; nothing under -s or --capture=sys."""
    capturing = getattr(config.pluginmanager.get_plugin("capturemanager"), "_global_capturing", None)
    return [capturing.out, capturing.err] if capturing and hasattr(capturing.out, "targetfd_save") else []


def redirect_capture(capture: Any, file: Any, read: Callable[[], str]) -> None:
    """Have it write to this file, and take what is new from `read`."""
    os.dup2(file.fileno(), capture.tmpfile.fileno(), inheritable=False)
    capture.snap = read
    # It remembers that it was a file, and whoever wraps sys.stdout would then ask a pipe for its position.
    capture.tmpfile.buffer.seekable = lambda: False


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


def is_kept_tmp_path(module: str, config: Any) -> bool:
    """Whether a fixture of this module is pytest's `tmp_path`, and pytest keeps those, as it always does before 7.3."""
    if module != "_pytest.tmpdir":
        return False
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


def unblock(config: Any, name: str) -> None:
    """Undo `-p no:NAME`. pluggy has a public way only from 1.4 on."""
    config.pluginmanager._name2plugin.pop(name, None)


def import_builtin_plugins() -> None:
    """Those parts of pytest that it imports only as it starts."""
    for name in sys.modules["_pytest.config"].default_plugins:
        import_module(f"_pytest.{name}")


def leave_now(status: int) -> NoReturn:
    """Run the exit handlers, but not the rest of the interpreter's shutdown."""
    run_exit_handlers()
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    os._exit(status)
