"""Finds one run's queue items and builds, in two requests however many there are.

They are known by the ticket in their parameters. Queue ids would not do: Jenkins forgets them and, after a crash,
gives them out again.
"""

import os
import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from jenkins_resilient.jenkins.client import CHEAP_LISTING, About, Build, Item, JobClient
from jenkins_resilient.jenkins.connection import Unavailable
from jenkins_resilient.jenkins.orders import TICKET

_MARGIN = 20  # Room in a listing for the builds that other runs have started since the last.


@dataclass(frozen=True)
class Sight:
    items: dict[str, list[Item]]
    builds: dict[str, list[Build]]
    """The oldest first."""
    lowest: int
    """Every build from this number on was listed."""


class Watch:
    def __init__(self, job: JobClient, about: About, slots: int) -> None:
        self.next_number = about.next_build_number
        """No build that is triggered from now on has a lower number."""
        self._job = job
        self._parameters = about.parameters.index(TICKET) + 1
        self._margin = slots + _MARGIN
        self._stopped: set[int] = set()
        self._prefix = f"{os.urandom(12).hex()}-"

    def ticket(self, job: int) -> str:
        return f"{self._prefix}{job}"

    def look(self, floor: int, *, queue: bool) -> Sight:
        """The queue is read first, since an item that leaves it meanwhile then shows among the builds."""
        items, builds = defaultdict(list), defaultdict(list)
        for item in self._job.queued(self._parameters) if queue else ():
            items[item.parameter(TICKET)].append(item)
        known = max(0, self.next_number - floor)
        count = known + self._margin if known >= CHEAP_LISTING else min(known + self._margin, CHEAP_LISTING)
        listing = self._job.builds(count, self._parameters)
        self.next_number = listing.next_build_number
        for build in reversed(listing.newest_first):
            builds[build.parameter(TICKET)].append(build)
        return Sight(items, builds, listing.newest_first[-1].number if len(listing.newest_first) >= count else 0)

    def end(self, sight: Sight, tickets: Collection[str], spared: Collection[int] = ()) -> int:
        """Cancel or stop whatever has one of these tickets, and return how many there were."""
        items = [item.id for ticket in sight.items.keys() & tickets for item in sight.items[ticket]]
        builds = [build for ticket in sight.builds.keys() & tickets for build in sight.builds[ticket]]
        numbers = [build.number for build in builds if build.building and build.number not in spared]
        for item in items:
            self._job.cancel(item)
        # A second interrupt would cut short the worker's own clean-up and the job's post-build steps.
        for number in set(numbers) - self._stopped:
            self._job.stop(number)
            self._stopped.add(number)
        return len(items) + len(numbers)

    def sweep(self, tickets: Collection[str], floor: int, seconds: float, pause: float) -> bool:
        """End them all. Say whether each was at least asked to end, in the time allowed."""
        deadline = self._job.connection.deadline = time.monotonic() + seconds
        quiet, asked = 0, False
        try:
            # Between the queue and an executor an attempt is briefly nowhere, so one empty look proves nothing.
            while quiet < 2 and time.monotonic() < deadline:
                try:
                    sight = self.look(floor, queue=True)
                    found = self.end(sight, tickets)
                    asked = sight.lowest <= floor
                    quiet = 0 if found or not asked else quiet + 1
                except Unavailable:
                    quiet, asked = 0, False
                time.sleep(pause if quiet < 2 else 0)
        finally:
            self._job.connection.deadline = None
        return asked
