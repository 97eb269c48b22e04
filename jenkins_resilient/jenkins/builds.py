"""Runs each job as a build of the worker job. Workers enforce the tests' limits; this copes with Jenkins."""

import statistics
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from jenkins_resilient.errors import InfrastructureError
from jenkins_resilient.events import Event, Executor, Job, JobLost
from jenkins_resilient.jenkins import orders
from jenkins_resilient.jenkins.build_results import Collector
from jenkins_resilient.jenkins.build_watch import Sight, Watch
from jenkins_resilient.jenkins.client import About, Build, JobClient
from jenkins_resilient.jenkins.connection import Refused, Unavailable
from jenkins_resilient.model import DEFAULT_TIMEOUT, Value
from jenkins_resilient.policy.scheduling.ladder import MOST_NO_RESULTS
from jenkins_resilient.processes.host import Host

_CONNECTIONS = 4  # Fewer than a browser opens to one server.
_MOST_TRIES = 6  # Each follows a poll that succeeded, so by then the fault lies with this request.
_MISSES = 3  # Between the queue and an executor, an attempt is briefly in neither.
_POLLS_FOR_A_BUILD = 75  # The wait for the next poll then adds under 1% to a build, on average.
_POLLS_FOR_A_QUEUE_READING = 8  # The queue holds every job's items, and only tells of trouble.
_LONGEST_PAUSE = 5.0  # Seconds; Jenkins looks at its own queue as often.


class Pace(Value, frozen=True):
    """In seconds."""

    poll: float = 0.3
    missing: float = 5.0
    """How long an attempt may be in neither the queue nor the builds."""
    patience: float = 60.0
    """How long before a wait for an executor is mentioned, and before a 404 is believed."""
    overhead: float = 2 * DEFAULT_TIMEOUT
    """What a build may take beyond its tests' limits, for its checkout, setup and collection."""
    abort: float = 10.0
    """Jenkins moves on 20 s after an abort, and the reports are still to be written."""


@dataclass(slots=True, eq=False)
class _Flight:
    job: Job
    ticket: str
    floor: int
    """Its build has this number or a higher one."""
    created: float = field(default_factory=time.monotonic)
    seen: float = 0.0
    """When it was last sent or sighted; 0 while it is to be sent."""
    accepted: bool = False
    """Jenkins is known to have had it."""
    number: int = 0
    began: float = 0.0
    misses: int = 0
    tries: int = 0
    """Triggers, and then downloads, that have failed."""
    result: str = ""
    events: Sequence[Event] = ()


class BuildExecutor(Executor):
    def __init__(
        self, host: Host, job: JobClient, about: About, selection: orders.Selection, collector: Collector, pace: Pace
    ) -> None:
        self._host = host
        self._job = job
        self._selection = selection
        self._pace = pace
        self._limit = host.settings.queue_timeout
        self._watch = Watch(job, about, host.slots)
        self._collector = collector
        self._flights: dict[str, _Flight] = {}
        self._finished: list[_Flight] = []
        self._pool = ThreadPoolExecutor(_CONNECTIONS)
        self._doubtful: dict[str, int] = {}
        """Tickets that may yet turn up in a build that nobody waits for, with their floors."""
        self._events: list[Event] = []
        self._durations: deque[float] = deque(maxlen=20)
        self._due = self._active = time.monotonic()
        self._interval = pace.poll
        self._down_since: float | None = None
        self._mentioned_queue = False
        self._losses: Counter[str] = Counter()
        self._hopeless = 0
        """The tests that were lost for good since the last result."""

    def start(self, job: Job) -> None:
        ticket = self._watch.ticket(job.id)
        self._flights[ticket] = _Flight(job, ticket, self._watch.next_number)

    def wait(self, seconds: float) -> list[Event]:
        try:
            self._step()
        except (Unavailable, Refused) as error:
            self._endure(error)
        if not self._events and (self._down_since or not self._finished):
            time.sleep(max(0.0, min(seconds, self._due - time.monotonic()) if self._flights else seconds))
        events, self._events = self._events, []
        return events

    def _step(self) -> None:
        """A few results at a time, so that their slots are filled before the next are fetched."""
        unsent = [] if self._down_since else [flight for flight in self._flights.values() if not flight.seen]
        for first in range(0, len(unsent), _CONNECTIONS):
            self._host.interrupts.check()
            self._at_once(self._send, unsent[first : first + _CONNECTIONS])
        if self._flights and time.monotonic() >= self._due and (self._down_since or not self._finished):
            self._poll()
        if self._finished and not self._down_since:
            batch, self._finished = self._finished[:_CONNECTIONS], self._finished[_CONNECTIONS:]
            try:
                self._at_once(self._fetch, batch)
            finally:
                for flight in batch:
                    self._land(flight)

    def _at_once(self, action: Callable[[_Flight], None], flights: Sequence[_Flight]) -> None:
        futures = [self._pool.submit(action, flight) for flight in flights]
        for error in [future.exception() for future in futures]:
            if error:
                raise error

    def _endure(self, error: Unavailable | Refused) -> None:
        """Nothing is sent or fetched again until a poll has succeeded."""
        now = time.monotonic()
        self._down_since = self._down_since or now
        down = now - self._down_since
        # A proxy answers 404 while it has no Jenkins behind it, but so does Jenkins for a job that was deleted.
        if isinstance(error, Refused) and (error.code != 404 or down > min(self._limit, self._pace.patience)):
            raise error
        if down > self._limit:
            raise InfrastructureError(f"Jenkins has been down for {down:.0f} s: {error.message}", error.remedy)
        if down > self._pace.missing:
            self._host.notice(f"waiting up to {self._limit:g} s for Jenkins to come back: {error.message}")
        self._due = now + min(_LONGEST_PAUSE, max(self._pace.poll, down / 4))

    def _send(self, flight: _Flight) -> None:
        values = orders.parameters(flight.ticket, self._collector.commit, self._selection, flight.job)
        flight.seen, flight.misses = time.monotonic(), 0
        try:
            self._job.trigger(values)
        except (Unavailable, Refused) as error:
            # Only the reply may have been lost, so it is looked for before it is sent again.
            self._doubtful[flight.ticket] = flight.floor
            flight.tries += 1
            if flight.tries == _MOST_TRIES:
                message = f"{_MOST_TRIES} requests for one build have failed: {error.message}"
                raise InfrastructureError(message, error.remedy) from None
            raise
        flight.accepted = True

    def _poll(self) -> None:
        began = time.monotonic()
        flights = [flight for flight in self._flights.values() if flight.seen]
        stale = began - _POLLS_FOR_A_QUEUE_READING * self._interval
        queue = any(not each.number and (each.misses or not each.accepted or each.seen < stale) for each in flights)
        floor = self._watch.next_number
        sight = self._watch.look(min((flight.floor for flight in flights), default=floor), queue=queue)
        now = time.monotonic()
        if self._down_since and now - self._down_since > self._pace.missing:
            self._active = now
        self._down_since = None
        self._finished.clear()
        for flight in flights:
            self._follow(flight, sight, floor, now, queue_read=queue)
        waiting = {flight.ticket for flight in self._flights.values() if not flight.number}
        wanted = {flight.number for flight in self._flights.values()}
        self._watch.end(sight, self._doubtful.keys() - waiting, wanted)
        self._mind_the_queue(sight, now)
        # Long builds are asked after less often, and a slow controller is left alone for most of the time.
        youngest = min((now - flight.created for flight in flights), default=0.0)
        typical = max(youngest, statistics.median(self._durations) if self._durations else 0.0)
        self._interval = max(self._pace.poll, min(_LONGEST_PAUSE, typical / _POLLS_FOR_A_BUILD))
        self._due = began + max(self._interval, min(_LONGEST_PAUSE, 3 * (now - began)))

    def _follow(self, flight: _Flight, sight: Sight, floor: int, now: float, *, queue_read: bool) -> None:
        # Of two builds with one ticket the first counts, so that there is no choosing the better outcome.
        build = next((each for each in sight.builds[flight.ticket] if flight.number in (0, each.number)), None)
        if build or (not flight.number and sight.items[flight.ticket]):
            flight.seen, flight.misses, flight.accepted = now, 0, True
            flight.floor = build.number if build else floor
            if build:
                self._follow_build(flight, build, now)
        elif sight.lowest <= flight.floor and (queue_read or flight.number):
            if not flight.misses:
                flight.seen = now
            flight.misses += 1
            if flight.misses < _MISSES or now - flight.seen < self._pace.missing:
                return
            if flight.number:
                self._abandon(flight, f"{self._job.url(flight.number)} was discarded, or did not survive a restart")
            elif flight.accepted:
                self._abandon(flight, f"its item left the queue, but {self._job.name} has no build for it")
            else:
                flight.seen = 0.0

    def _follow_build(self, flight: _Flight, build: Build, now: float) -> None:
        self._active = now
        if not flight.number:
            flight.number, flight.began, flight.tries = build.number, now, 0
        limit = self._pace.overhead + sum(assignment.timeout for assignment in flight.job.assignments)
        if build.finished:
            flight.result = build.result or ""
            self._finished.append(flight)
        elif now - flight.began > limit:
            self._abandon(flight, f"{self._job.url(build.number)} was still running after {limit:.0f} s")

    def _mind_the_queue(self, sight: Sight, now: float) -> None:
        """While any build of ours runs there are executors to be had, and the others are only waiting their turn."""
        for flight in self._flights.values():
            for item in sight.items[flight.ticket]:
                waited, why = now - max(self._active, flight.created), item.why or "Jenkins does not say why"
                if waited > self._limit:
                    remedy = "check the job's label and its agents, and that this run does not hold the only executor"
                    message = f"no build of {self._job.name} has started for {waited:.0f} s: {why}"
                    raise InfrastructureError(message, remedy)
                if waited > self._pace.patience and not self._mentioned_queue:
                    self._mentioned_queue = True
                    self._host.notice(f"waiting up to {self._limit:g} s for an executor: {why}")

    def _fetch(self, flight: _Flight) -> None:
        try:
            flight.events = self._collector.collect(flight.job, flight.ticket, flight.number, flight.result)
        except Unavailable as error:
            flight.tries += 1
            if flight.tries < 2 * _MOST_TRIES:
                raise
            flight.events = [JobLost(flight.job.id, f"its result could not be fetched: {error.message}")]

    def _land(self, flight: _Flight) -> None:
        match flight.events:
            case [JobLost(reason=reason)]:
                self._lose(flight, reason)
            case [_, *_]:
                del self._flights[flight.ticket]
                self._durations.append(time.monotonic() - flight.created)
                self._events += flight.events
                self._hopeless = 0

    def _abandon(self, flight: _Flight, reason: str) -> None:
        self._doubtful[flight.ticket] = flight.floor
        self._lose(flight, reason)

    def _lose(self, flight: _Flight, reason: str) -> None:
        del self._flights[flight.ticket]
        self._events.append(JobLost(flight.job.id, reason))
        test = flight.job.assignments[0].case.id
        self._losses[test] += 1
        self._hopeless += self._losses[test] == MOST_NO_RESULTS
        # One test may keep killing its agent. If nothing else gets through either, the rest would fare no better.
        if self._hopeless > bool(self._durations):
            message = f"builds of {self._job.name} keep ending without a result: {reason}"
            raise InfrastructureError(message, "see the build's console; no test was charged")

    def stop(self) -> None:
        self._pool.shutdown()
        floors = self._doubtful | {flight.ticket: flight.floor for flight in self._flights.values() if flight.seen}
        if not floors:
            return
        cause = "Jenkins did not answer in time"
        try:
            if self._watch.sweep(floors.keys(), min(floors.values()), self._pace.abort, self._pace.poll):
                return
        except InfrastructureError as error:
            cause = error.message
        self._host.notice(f"builds of this run may be left in {self._job.url()}: {cause}")
