"""What git says about the checkout."""

import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from jenkins_resilient.errors import UsageError, some
from jenkins_resilient.model import Value
from jenkins_resilient.policy.history.details import Revision
from jenkins_resilient.settings import FILE_NAME, Settings


class Checkout(Value, frozen=True):
    top: Path
    commit: str
    untracked: tuple[str, ...]


def _git(folder: Path, *arguments: str, remedy: str = "run this in a git checkout that has a commit") -> str:
    command = ["git", "--no-optional-locks", *arguments]
    try:
        ended = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except FileNotFoundError:
        raise UsageError("git is not installed", "install it: worker builds test a commit") from None
    if ended.returncode:
        said = ended.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise UsageError(f"'git {arguments[0]}' failed in {folder}: {said}", remedy)
    return os.fsdecode(ended.stdout).removesuffix("\n")


def head(folder: Path) -> str:
    return _git(folder, "rev-parse", "--verify", "HEAD")


def tree(folder: Path) -> str:
    """What git calls the content of the commit; empty outside a repository.

    Not the commit itself: for a pull request each agent makes its own merge commit of the same content.
    """
    return _answer(folder, "rev-parse", "--verify", "HEAD^{tree}")


def _answer(folder: Path, *arguments: str) -> str:
    """Empty outside a repository, or without git."""
    try:
        return _git(folder, *arguments)
    except (UsageError, OSError):
        return ""


def revision(folder: Path, environment: Mapping[str, str]) -> Revision:
    """Jenkins checks out a commit, not a branch, and names the branch in its variables."""
    commit, _, name = _answer(folder, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD").partition("\n")
    if name.startswith("refs/heads/"):
        return Revision(commit, name.removeprefix("refs/heads/"))
    fetched = re.sub(r"^(refs/heads/|(refs/remotes/)?origin/)", "", environment.get("GIT_BRANCH", ""))
    return Revision(commit or environment.get("GIT_COMMIT", ""), environment.get("BRANCH_NAME") or fetched)


def refusal(folder: Path) -> str:
    """A notice if the folder lies in a checkout that git will not work in, such as another user's; else empty."""
    if not any((place / ".git").exists() for place in (folder, *folder.parents)):
        return ""
    try:
        _git(folder, "rev-parse", "--git-dir")
    except (UsageError, OSError) as error:
        remedy = "if the checkout is another user's, add it to git's safe.directory"
        return f"commits and owners are not known: {getattr(error, 'message', error)}; {remedy}"
    return ""


def top_of(folder: Path) -> Path | None:
    top = _answer(folder, "rev-parse", "--show-toplevel")
    return Path(top).resolve() if top else None


def tracked_files(top: Path) -> list[str]:
    return _answer(top, "ls-files", "-z").split("\0")[:-1]


def origin_host(folder: Path) -> str:
    address = _answer(folder, "config", "remote.origin.url").lower()
    return re.sub(r"^(\w+://)?([^/]*@)?([^/:]*).*", r"\3", address)


def inspect_checkout(settings: Settings) -> Checkout:
    """Refuse a checkout that differs from its commit, which is all that the workers will see."""
    top, commit = Path(_git(settings.cwd, "rev-parse", "--show-toplevel")).resolve(), head(settings.cwd)
    ours = [path.resolve() for path in (settings.out, settings.history, settings.junit) if path]
    changed: list[str] = []
    untracked: list[str] = []
    status = _git(top, "status", "--porcelain", "-z", "--no-renames", "-unormal", "--ignore-submodules=untracked")
    for line in filter(None, status.split("\0")):
        name = line[3:]
        if "__pycache__/" not in name and not any((top / name).is_relative_to(path) for path in ours if path != top):
            (untracked if line.startswith("??") else changed).append(name)
    file = settings.root / FILE_NAME
    if file.exists() and not _git(settings.root, "ls-files", "--", FILE_NAME):
        changed.append(FILE_NAME)
    if changed:
        raise UsageError(
            f"there are uncommitted changes, which worker builds cannot see: {some(dict.fromkeys(changed), 5)}",
            "commit and push them, or set them aside with 'git stash'",
        )
    return Checkout(top, commit, tuple(untracked))


def repository_url(folder: Path, given: str | None) -> str:
    """The address that the worker job fetches from. Everyone who can read the job's console will see it."""
    url = (given or _git(folder, "remote", "get-url", "origin", remedy="give --repository")).strip()
    if re.match(r"(?i)https?://[^/]*@|\w+://[^/]*:[^/]*@", url):
        remedy = "give --repository without them, and --credentials-id if it is private"
        raise UsageError("the repository's URL holds credentials, which the job would show", remedy)
    if not url or url.startswith("-") or not url.isprintable():
        raise UsageError(f"{url!r} is not the URL of a repository", "give --repository")
    return str((folder / url).resolve()) if ":" not in url and (folder / url).exists() else url
