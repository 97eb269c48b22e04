"""The few things for which pytest or Python has no public way. Each is the same from pytest 7 to 9."""

from __future__ import annotations

import atexit
import inspect
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pytest


def shared_fixture_names(item: Any) -> list[str]:
    """The fixtures of class scope or wider that the test asks for, directly or not."""
    definitions = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})
    return [name for name, chain in definitions.items() if chain and chain[-1].scope != "function"]


def use_temporary_folder(config: Any, folder: str) -> None:
    """Have `tmp_path` and its kin made under this folder, which pytest creates when it is first needed."""
    factory = getattr(config, "_tmp_path_factory", None)
    if factory is not None:
        factory._given_basetemp = Path(folder)
        factory._basetemp = None


def release_fixture_values(item: Any) -> None:
    if hasattr(item, "_request"):
        item._request = False
        item.funcargs = None


def tear_down_everything(session: pytest.Session) -> None:
    session._setupstate.teardown_exact(None)


def forget_exit_handlers() -> None:
    """Those that are registered from now on still run, the finalizers of temporary files among them."""
    atexit._clear()
    finalize: Any = weakref.finalize
    for finalizer in list(finalize._registry):
        finalizer.atexit = False
    finalize._registered_with_atexit = False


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


@contextmanager
def only_our_hooks(config: Any) -> Iterator[None]:
    """Leave out the hooks of every plugin but pytest's own and jr's."""
    manager = config.pluginmanager
    call = manager._inner_hookexec

    def filtered(name: str, hooks: Any, *rest: Any) -> Any:
        return call(name, [hook for hook in hooks if is_ours(hook)], *rest)

    manager._inner_hookexec = filtered
    try:
        yield
    finally:
        manager._inner_hookexec = call


def is_ours(hook: Any) -> bool:
    return str(hook.function.__module__).startswith(("_pytest.", "jenkins_resilient."))


def function_without_fixtures(session: pytest.Session, function: Callable[[], None]) -> pytest.Item:
    """Not even those that are used automatically."""
    nothing = sys.modules["_pytest.fixtures"].FuncFixtureInfo((), (), [], {})
    return pytest.Function.from_parent(session, name=function.__name__, callobj=function, fixtureinfo=nothing)
