"""The costly shared fixtures that a process has set up, and so can offer to further tests."""

from __future__ import annotations

from typing import Any, NamedTuple

import pytest

from jenkins_resilient.worker.describing import needs, plain

COSTLY_SECONDS = 0.05


class _Fixture(NamedTuple):
    node: Any
    need: list[str]
    """What a test that needs it has in its `needs`; nothing, if it was asked for at run time and any test might."""
    variant: str
    costly: bool


class Holdings:
    def __init__(self) -> None:
        self._live: dict[str, _Fixture] = {}

    def add(self, item: pytest.Item, name: str, request: Any, seconds: float) -> None:
        variant = f"{name}[{request.param_index}]" if hasattr(request, "param") else ""
        costly = seconds > COSTLY_SECONDS
        if costly or variant:
            self._live[name] = _Fixture(request.node, [name] if name in needs(item) else [], variant, costly)

    def move_to(self, item: pytest.Item) -> None:
        """Forget those whose scope ends before this test."""
        if self._live:
            chain = item.listchain()
            self._live = {name: fixture for name, fixture in self._live.items() if fixture.node in chain}

    def offers(self, to_any_test: bool) -> list[list[Any]]:
        """[needs, file, id prefix] for each. Narrow scopes come first, as leaving one throws its fixtures away."""
        last: list[list[Any]] = [[[], "", ""]] if to_any_test else []
        if not self._live:
            return last
        variants = [fixture.variant for fixture in self._live.values() if fixture.variant]
        costly = [fixture for fixture in self._live.values() if fixture.costly]
        offers = []
        for fixture in sorted(costly, key=lambda fixture: -len(fixture.node.listchain())):
            scope = plain(fixture.node.nodeid)
            inside_file = fixture.node.getparent(pytest.File) is not None
            place = [scope.partition("::")[0], f"{scope}::"] if inside_file else ["", ""]
            need = [] if to_any_test else fixture.need
            if variants:
                offers.append([need + variants, *place])
            offers.append([need, *place])
        return offers + last
