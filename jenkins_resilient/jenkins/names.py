"""The names of jobs, and their places in URLs."""

from urllib.parse import quote

from jenkins_resilient.errors import UsageError


def full_name(given: str) -> str:
    """`folder/job`, as in JOB_NAME."""
    parts = given.strip().strip("/").split("/")
    if not given.strip().isprintable() or any(part.strip() in ("", ".", "..") for part in parts):
        raise UsageError(f"{given!r} is not the name of a job", "give its full name, such as team/shop-tests")
    return "/".join(parts)


def job_path(name: str) -> str:
    """Relative to Jenkins' root, which is also the folder of the empty name."""
    return "".join(f"job/{quote(part, safe='')}/" for part in name.split("/") if part)


def sibling(job: str, branch: str) -> str:
    """The job of another branch of the same multibranch project, named by the rule of Jenkins' NameEncoder."""
    encoded = "".join(f"%{ord(letter):02X}" if letter in "#%/?[]\\" else letter for letter in branch)
    folder, slash, _ = job.rpartition("/")
    return folder + slash + encoded
