"""The history file: SQLite, with one row of packed arrays for each test, and a row for each run.

It uses a rollback journal, never a write-ahead log, so that at rest it is one file that can be archived.
"""

import sqlite3
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path, PurePath

import msgspec

from jenkins_resilient.errors import InfrastructureError, UsageError
from jenkins_resilient.model import Value
from jenkins_resilient.policy.history.details import Details
from jenkins_resilient.policy.history.past import MARKS, History, Past, runs_used
from jenkins_resilient.store.files import MEGABYTE, make_ignored_folder

VERSION = 2
MOST_MEGABYTES = 1024
_APPLICATION = int.from_bytes(b"jrHi")
_LOCK_SECONDS = 60
_TABLES = {
    "runs": (1, "(key INTEGER PRIMARY KEY, started REAL NOT NULL)"),
    "tests": (1, "(id TEXT PRIMARY KEY, past BLOB NOT NULL, checksum INTEGER NOT NULL) WITHOUT ROWID"),
    "details": (2, "(key INTEGER PRIMARY KEY, details BLOB NOT NULL, checksum INTEGER NOT NULL)"),
}
"""The format that brought each table, and its columns. A field that a format adds to a row has a default."""
_decode = msgspec.msgpack.Decoder(Past).decode
_decode_details = msgspec.msgpack.Decoder(Details).decode
_encode = msgspec.msgpack.Encoder().encode


class Pulled(Value, frozen=True):
    """A note for the next pull: the history holds the job's builds numbered under `below`, but for `running`."""

    job: str
    below: int = 1
    running: tuple[int, ...] = ()

    def lacks(self, build: int) -> bool:
        return build >= self.below or build in self.running


def _damaged(path: Path, cause: object) -> UsageError:
    remedy = "restore it from an earlier build, or move it away to start a new history"
    return UsageError(f"{path} is damaged or is not a jr history ({cause})", remedy)


def uri(path: PurePath) -> str:
    """SQLite refuses a host in a URI, so that of a Windows share goes into the path."""
    usual = path.as_uri()
    return usual if usual.startswith("file:///") else usual.replace("file:", "file://", 1)


@contextmanager
def _connection(path: Path, mode: str) -> Iterator[sqlite3.Connection]:
    """Closing rolls back whatever was not committed."""
    try:
        if path.exists() and not path.is_file():
            raise UsageError(f"{path} is not a file", "name a history file, such as .jr/history.db")
        if path.exists() and path.stat().st_size > MOST_MEGABYTES * MEGABYTE:
            raise UsageError(f"{path} is larger than the limit of {MOST_MEGABYTES} MB", "check that it is a history")
        address = f"{uri(path.absolute())}?mode={mode}"
        with closing(sqlite3.connect(address, timeout=_LOCK_SECONDS, isolation_level=None, uri=True)) as database:
            database.execute("PRAGMA trusted_schema = OFF")
            yield database
    except OSError as error:
        raise InfrastructureError(f"cannot use {path}: {error.strerror}", "check its permissions") from error
    except (sqlite3.Error, UnicodeDecodeError, msgspec.DecodeError) as error:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
        if isinstance(error, sqlite3.OperationalError) and code != sqlite3.SQLITE_ERROR:
            remedy = "check its permissions, the free space, and that no other program holds it"
            raise InfrastructureError(f"cannot use {path}: {error}", remedy) from error
        raise _damaged(path, error) from error


def _format(database: sqlite3.Connection, path: Path) -> int:
    """0 for a file that holds nothing yet."""
    (application,) = database.execute("PRAGMA application_id").fetchone()
    (version,) = database.execute("PRAGMA user_version").fetchone()
    objects = set(database.execute("SELECT type, name FROM sqlite_master"))
    # SQLite takes a file of one byte for an empty database.
    if not (application or version or objects) and path.stat().st_size != 1:
        return 0
    if application == _APPLICATION and version > VERSION:
        raise UsageError(f"{path} has format {version}, from a newer jr", "upgrade jenkins-resilient")
    expected = {("table", name) for name, (since, _) in _TABLES.items() if since <= version}
    if application != _APPLICATION or not expected or not expected <= objects:
        raise _damaged(path, "its tables are not those of jr")
    return int(version)


def _upgrade(database: sqlite3.Connection, version: int) -> None:
    for name, (since, columns) in _TABLES.items():
        if since > version:
            database.execute(f"CREATE TABLE {name} {columns}")
    database.execute(f"PRAGMA application_id = {_APPLICATION}")
    database.execute(f"PRAGMA user_version = {VERSION}")


def _checksum(test: str, data: bytes) -> int:
    # SQLite checks its own structure, but not the bytes of a value.
    return zlib.crc32(data, zlib.crc32(test.encode()))


def _is_intact(past: Past) -> bool:
    count = len(past.marks)
    sizes = (len(past.runs), len(past.false_failures), len(past.allowed), len(past.seconds))
    return count > 0 and sizes == (4 * count, count, count, 2 * count) and not past.letters.translate(None, MARKS)


def _read_details(database: sqlite3.Connection, path: Path) -> dict[int, Details]:
    details = {}
    for key, data, checksum in database.execute("SELECT key, details, checksum FROM details"):
        if not (isinstance(data, bytes) and checksum == _checksum(str(key), data)):
            raise _damaged(path, "a row does not match its checksum")
        details[key] = _decode_details(data)
    return details


def _read(database: sqlite3.Connection, path: Path, version: int) -> History:
    if database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
        raise _damaged(path, "SQLite's integrity check failed")
    tests = {}
    for test, data, checksum in database.execute("SELECT id, past, checksum FROM tests"):
        if not (isinstance(test, str) and isinstance(data, bytes) and checksum == _checksum(test, data)):
            raise _damaged(path, "a row does not match its checksum")
        tests[test] = _decode(data)
    times = dict(database.execute("SELECT key, started FROM runs WHERE typeof(started) = 'real'"))
    if not all(map(_is_intact, tests.values())) or not runs_used(tests.values()) <= times.keys():
        raise _damaged(path, "a test's record is incomplete")
    details = _read_details(database, path) if version > 1 else {}
    if not all(key in times and each.intact for key, each in details.items()):
        raise _damaged(path, "a run's record is incomplete")
    return History(tests, times, details)


def _write(database: sqlite3.Connection, before: History, after: History) -> None:
    changed = [test for test, past in after.tests.items() if past != before.tests.get(test)]
    if 2 * len(changed) > len(after.tests):
        # Rows that grow in place leave their pages half empty; written afresh in order, they fill them.
        database.execute("DELETE FROM tests")
        changed = list(after.tests)
    else:
        database.executemany("DELETE FROM tests WHERE id = ?", zip(before.tests.keys() - after.tests.keys()))
    rows = ((test, data := _encode(after.tests[test]), _checksum(test, data)) for test in sorted(changed))
    database.executemany("REPLACE INTO tests VALUES (?, ?, ?)", rows)
    database.executemany("DELETE FROM runs WHERE key = ?", zip(before.times.keys() - after.times.keys()))
    database.executemany("REPLACE INTO runs VALUES (?, ?)", after.times.items() - before.times.items())
    database.executemany("DELETE FROM details WHERE key = ?", zip(before.details.keys() - after.details.keys()))
    for key, details in after.details.items():
        if details != before.details.get(key):
            data = _encode(details)
            database.execute("REPLACE INTO details VALUES (?, ?, ?)", (key, data, _checksum(str(key), data)))


def load(path: Path) -> History:
    """A missing file is an empty history. One of an older format is read as it is, and upgraded only by `update`."""
    if not path.exists():
        return History()
    # Read-write, where the file allows it, so that the journal of a killed writer is rolled back.
    with _connection(path, "rw") as database:
        database.execute("BEGIN")
        version = _format(database, path)
        return _read(database, path, version) if version else History()


def read_pulled(path: Path) -> Pulled | None:
    """The note that the last whole pull left in this file, if any."""
    with _connection(path, "rw") as database:
        if ("table", "pulled") not in set(database.execute("SELECT type, name FROM sqlite_master")):
            return None
        row = database.execute("SELECT CAST(note AS BLOB) FROM pulled").fetchone()
        return msgspec.json.decode(row[0], type=Pulled) if row else None


def write_pulled(path: Path, pulled: Pulled) -> None:
    """Replace the note in an existing history. Only pulls use its table, so that belongs to no format."""
    with _connection(path, "rw") as database:
        database.execute("CREATE TABLE IF NOT EXISTS pulled (key INTEGER PRIMARY KEY, note BLOB NOT NULL)")
        database.execute("REPLACE INTO pulled VALUES (1, ?)", (msgspec.json.encode(pulled),))


def update(path: Path, change: Callable[[History], History]) -> tuple[History, History]:
    """Apply `change` to what the file holds now, wholly or not at all. Return the history before and after."""
    make_ignored_folder(path.parent)
    with _connection(path, "rwc") as database:
        if not path.stat().st_size:
            database.execute("PRAGMA page_size = 32768")
            database.execute("PRAGMA auto_vacuum = FULL")
        database.execute("BEGIN IMMEDIATE")
        if (version := _format(database, path)) < VERSION:
            _upgrade(database, version)
        before = _read(database, path, VERSION)
        after = change(before)
        _write(database, before, after)
        database.execute("COMMIT")
        return before, after
