"""The history file: SQLite, with one row of packed arrays for each test, and a row for each run.

It uses a rollback journal, never a write-ahead log, so that at rest it is one file that can be archived.
"""

import sqlite3
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path, PurePath
from sqlite3 import Connection
from typing import Any, TypeVar

import msgspec

from jenkins_resilient.errors import InfrastructureError, UsageError
from jenkins_resilient.model import Value
from jenkins_resilient.policy.history.details import Details
from jenkins_resilient.policy.history.past import MARKS, History, Past, runs_used
from jenkins_resilient.store.files import MEGABYTE, make_ignored_folder

Row = TypeVar("Row")
VERSION = 2
MOST_MEGABYTES = 1024  # All of it is read into memory.
_APPLICATION = int.from_bytes(b"jrHi")
_LOCK_SECONDS = 60  # Far longer than another run takes to write the largest history.
_TABLES = {
    "runs": (1, "(key INTEGER PRIMARY KEY, started REAL NOT NULL)"),
    "tests": (1, "(id TEXT PRIMARY KEY, past BLOB NOT NULL, checksum INTEGER NOT NULL) WITHOUT ROWID"),
    "details": (2, "(key INTEGER PRIMARY KEY, details BLOB NOT NULL, checksum INTEGER NOT NULL)"),
}
"""The format that brought each table, and its columns. A field that a format adds to a row has a default."""
_encode = msgspec.msgpack.Encoder().encode


class Pulled(Value, frozen=True):
    """A note for the next pull: the history holds the job's builds numbered under `below`, but for `running`."""

    job: str
    below: int = 1
    running: tuple[int, ...] = ()

    def lacks(self, build: int) -> bool:
        return build >= self.below or build in self.running


def uri(path: PurePath) -> str:
    """SQLite refuses a host in a URI, so that of a Windows share goes into the path."""
    usual = path.as_uri()
    return usual if usual.startswith("file:///") else usual.replace("file:", "file://", 1)


@contextmanager
def _connection(path: Path, mode: str) -> Iterator[Connection]:
    """Open the file, and give SQLite's errors a remedy. Closing rolls back whatever was not committed."""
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
        remedy = "restore it from an earlier build, or move it away to start a new history"
        raise UsageError(f"{path} is damaged or is not a jr history ({error})", remedy) from error


def _format(database: Connection, path: Path) -> int:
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
        raise sqlite3.DataError("its tables are not those of jr")
    return int(version)


def _upgrade(database: Connection, version: int) -> None:
    for name, (since, columns) in _TABLES.items():
        if since > version:
            database.execute(f"CREATE TABLE {name} {columns}")
    database.execute(f"PRAGMA application_id = {_APPLICATION}")
    database.execute(f"PRAGMA user_version = {VERSION}")


def _checksum(key: object, data: bytes) -> int:
    # SQLite checks its own structure, but not the bytes of a value.
    return zlib.crc32(data, zlib.crc32(str(key).encode()))


def _is_intact(past: Past) -> bool:
    count = len(past.marks)
    sizes = (len(past.runs), len(past.false_failures), len(past.allowed), len(past.seconds))
    return count > 0 and sizes == (4 * count, count, count, 2 * count) and not past.letters.translate(None, MARKS)


def _read_rows(database: Connection, table: str, kind: type[Row]) -> dict[Any, Row]:
    rows, decode = {}, msgspec.msgpack.Decoder(kind).decode
    for key, data, checksum in database.execute(f"SELECT * FROM {table}"):
        if not (isinstance(data, bytes) and checksum == _checksum(key, data)):
            raise sqlite3.DataError("a row does not match its checksum")
        rows[key] = decode(data)
    return rows


def _read(database: Connection, version: int) -> History:
    if database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
        raise sqlite3.DataError("SQLite's integrity check failed")
    tests = _read_rows(database, "tests", Past)
    times = dict(database.execute("SELECT key, started FROM runs WHERE typeof(started) = 'real'"))
    if not all(map(_is_intact, tests.values())) or not runs_used(tests.values()) <= times.keys():
        raise sqlite3.DataError("a test's record is incomplete")
    details = _read_rows(database, "details", Details) if version > 1 else {}
    if not all(key in times and each.intact for key, each in details.items()):
        raise sqlite3.DataError("a run's record is incomplete")
    return History(tests, times, details)


def _write_rows(database: Connection, table: str, column: str, old: Mapping[Any, Row], new: Mapping[Any, Row]) -> None:
    changed = [key for key, row in new.items() if row != old.get(key)]
    if 2 * len(changed) > len(new):
        # Rows that grow in place leave their pages half empty; written afresh in order, they fill them.
        database.execute(f"DELETE FROM {table}")
        changed = list(new)
    else:
        database.executemany(f"DELETE FROM {table} WHERE {column} = ?", zip(old.keys() - new.keys()))
    rows = ((key, data := _encode(new[key]), _checksum(key, data)) for key in sorted(changed))
    database.executemany(f"REPLACE INTO {table} VALUES (?, ?, ?)", rows)


def _write(database: Connection, before: History, after: History) -> None:
    _write_rows(database, "tests", "id", before.tests, after.tests)
    _write_rows(database, "details", "key", before.details, after.details)
    database.executemany("DELETE FROM runs WHERE key = ?", zip(before.times.keys() - after.times.keys()))
    database.executemany("REPLACE INTO runs VALUES (?, ?)", after.times.items() - before.times.items())


def load(path: Path) -> History:
    """A missing file is an empty history. One of an older format is read as it is, and upgraded only by `update`."""
    if not path.exists():
        return History()
    # Read-write, where the file allows it, so that the journal of a killed writer is rolled back.
    with _connection(path, "rw") as database:
        database.execute("BEGIN")
        version = _format(database, path)
        return _read(database, version) if version else History()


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
        before = _read(database, VERSION)
        after = change(before)
        _write(database, before, after)
        database.execute("COMMIT")
        return before, after
