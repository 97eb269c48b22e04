"""The quarantine file, which people review and edit: jr changes only the entry in hand."""

import os
import re
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

from jenkins_resilient.errors import UsageError
from jenkins_resilient.model import QuarantineEntry
from jenkins_resilient.policy.history.quarantine import check_admission, days_left
from jenkins_resilient.settings import Settings
from jenkins_resilient.store.files import read_text, replacing, writing
from jenkins_resilient.store.settings_file import parse_toml, suggest, toml_string

VERSION = 1
_MOST_MEGABYTES = 1
_NEW_FILE = f"""\
# Tests in quarantine still run and are reported, but do not turn the build red until their entry expires.
version = {VERSION}
"""


def day_of(now: float) -> date:
    return datetime.fromtimestamp(now, UTC).date()


def _text(path: Path) -> str:
    return read_text(path, _MOST_MEGABYTES) if path.exists() else ""


def _folded(table: dict[str, Any], where: str) -> dict[str, Any]:
    folded = {key.lower(): value for key, value in table.items()}
    if len(folded) < len(table):
        raise UsageError(f"a key is given twice, in different letter case, in {where}", "keep one")
    return folded


def _date(value: object, where: str) -> date:
    try:
        return datetime.fromisoformat(str(value).strip()).date()
    except ValueError:
        cause = f"'added' in {where} is {value!r}" if value else f"{where} has no 'added' date"
        raise UsageError(cause, "write it as: added = 2030-12-31") from None


def _entries(text: str, settings: Settings, now: float) -> tuple[QuarantineEntry, ...]:
    path = settings.quarantine_file
    document = _folded(parse_toml(path, text), str(path))
    version = document.pop("version", VERSION)
    if version != VERSION:
        remedy = "upgrade jenkins-resilient" if isinstance(version, int) else f"write it as: version = {VERSION}"
        raise UsageError(f"{path} has format {version!r}, which this jr does not know", remedy)
    tables = document.pop("test", [])
    if document or not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        cause = f"unknown key '{next(iter(document))}' in {path}" if document else f"'test' in {path} is no list"
        raise UsageError(cause, "start each entry with [[test]], followed by its id, reason and added")
    entries: dict[str, QuarantineEntry] = {}
    for number, table in enumerate(tables, 1):
        where = f"entry {number} of {path}"
        # Other keys, such as an owner or a ticket, are the team's own.
        given = _folded(table, where)
        for key in ("id", "reason"):
            if not isinstance(given.get(key), str) or not given[key].strip():
                raise UsageError(f"{where} has no {key}", f'add a line: {key} = "..."')
        test, added = given["id"].strip(), _date(given.get("added"), where)
        if test in entries:
            raise UsageError(f"{test} is listed twice in {path}", "keep one entry")
        left = days_left(added, day_of(now), settings.quarantine_days)
        entries[test] = QuarantineEntry(test, given["reason"].strip(), added, left)
    return tuple(entries.values())


def read_quarantine(settings: Settings, now: float) -> tuple[QuarantineEntry, ...]:
    """A missing file is an empty quarantine."""
    return _entries(_text(settings.quarantine_file), settings, now)


@contextmanager
def _edit_lock(path: Path) -> Iterator[None]:
    """Keep two commands from editing at once. The lock is on the folder, since the file is replaced."""
    if sys.platform == "win32":
        yield
        return
    import filelock

    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        folder = os.open(path.parent, os.O_RDONLY)
    try:
        filelock.lock_descriptor(folder)
        yield
    finally:
        os.close(folder)


def _save(text: str, old: str, expected: list[str], settings: Settings, now: float) -> tuple[QuarantineEntry, ...]:
    path = settings.quarantine_file
    if "\r\n" in old:
        text = text.replace("\r\n", "\n").replace("\n", "\r\n")
    try:
        entries = _entries(text, settings, now)
    except UsageError:
        entries = None
    if entries is None or [entry.id for entry in entries] != expected:
        raise UsageError(f"cannot edit {path} without harming its layout", "make the change by hand")
    with replacing(path) as file:
        file.write(text.encode())
    return entries


def _list_name(document: dict[str, Any]) -> str:
    return next((key for key in document if key.lower() == "test"), "test")


def add(settings: Settings, test: str, reason: str, now: float) -> QuarantineEntry:
    import tomlkit

    path = settings.quarantine_file
    fields = {"id": test.strip(), "reason": reason.strip()}
    for name, value in fields.items():
        if not value or value.encode(errors="replace").decode() != value:
            raise UsageError(f"the {name} is empty or is not valid text", f"give the {name} in plain words")
    with _edit_lock(path):
        old = _text(path)
        entries = _entries(old, settings, now)
        check_admission(entries, fields["id"], settings.quarantine_limit)
        document = tomlkit.parse(old)
        name = _list_name(document)
        # tomlkit writes an escape character in a way that tomllib refuses.
        lines = [f"{key} = {toml_string(value)}" for key, value in fields.items()] + [f"added = {day_of(now)}"]
        if isinstance(listed := document.get(name), tomlkit.items.Array):
            listed.append(tomlkit.value(f"{{ {', '.join(lines)} }}"))
            text = document.as_string()
        else:
            text = "\n".join([(old if old.strip() else _NEW_FILE).rstrip(), "", f"[[{name}]]", *lines, ""])
        return _save(text, old, [*(entry.id for entry in entries), fields["id"]], settings, now)[-1]


def remove(settings: Settings, test: str, now: float) -> None:
    """Comments on lines of their own stay, even next to the entry: only a person knows what they are about."""
    import tomlkit

    path = settings.quarantine_file
    with _edit_lock(path):
        old = _text(path)
        ids = [entry.id for entry in _entries(old, settings, now)]
        if test.strip() not in ids:
            raise UsageError(f"{test} is not in quarantine", suggest(test, ids) if ids else f"{path} lists no tests")
        index = ids.index(test.strip())
        document = tomlkit.parse(old)
        listed: Any = document[_list_name(document)]
        if isinstance(listed, tomlkit.items.Array):
            del listed[index]
            text = document.as_string()
        else:
            # tomlkit holds the comments below a table, which head the next one, as part of it. So empty the table,
            # mark its header, and cut that line alone.
            for key in list(listed[index]):
                del listed[index][key]
            mark = uuid.uuid4().hex
            listed[index].comment(mark)
            text = re.sub(rf"(?m)(^\r?\n)?^.*{mark}.*\n?", "", document.as_string())
        _save(text, old, ids[:index] + ids[index + 1 :], settings, now)
