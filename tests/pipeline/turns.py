"""Jenkins runs all of a build's Groovy on one thread. Here each branch has a thread, and they take turns."""

import random
import threading
from contextlib import contextmanager


class Turns:
    """Whenever a branch gives up its turn, the seed decides which of those that are ready gets it."""

    def __init__(self, seed, first):
        self.random = random.Random(seed)
        self._changed = threading.Condition()
        self._ready, self._holder = [], first

    def enter(self, *branches):
        with self._changed:
            self._ready += branches
            if self._holder is None:
                self.leave()

    def leave(self):
        with self._changed:
            self._holder = self._ready.pop(self.random.randrange(len(self._ready))) if self._ready else None
            self._changed.notify_all()

    def wait(self, branch):
        with self._changed:
            self._changed.wait_for(lambda: self._holder is branch)

    def switch(self, branch):
        with self._changed:
            self._ready.append(branch)
            self.leave()
        self.wait(branch)

    @contextmanager
    def aside(self, branch):
        """The other branches go on meanwhile."""
        self.leave()
        try:
            yield
        finally:
            self.enter(branch)
            self.wait(branch)
