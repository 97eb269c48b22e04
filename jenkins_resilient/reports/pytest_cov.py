"""The reports that pytest-cov was asked for, drawn from the coverage of all the parts of a run."""

import io
import tempfile
import warnings
from collections.abc import Callable, Mapping
from contextlib import chdir
from pathlib import Path

from coverage import Coverage, CoverageData

from jenkins_resilient.errors import some
from jenkins_resilient.policy.shards.measured import FileCoverage, Reporting
from jenkins_resilient.settings import Settings
from jenkins_resilient.store.artifacts.offers import inside
from jenkins_resilient.store.artifacts.written import COVERAGE
from jenkins_resilient.store.files import writing
from jenkins_resilient.store.outputs import OutputFolder

_DATA = ".coverage"
_QUOTING_SOURCE = (".html", ",cover")


def _save_data(path: Path, files: Mapping[str, FileCoverage]) -> None:
    data = CoverageData(str(path))
    if any(file.arcs for file in files.values()):
        data.add_arcs({name: file.arcs for name, file in files.items()})
    else:
        data.add_lines({name: file.lines for name, file in files.items()})
    data.touch_files(files)
    data.add_file_tracers({name: file.tracer for name, file in files.items() if file.tracer})
    data.write()


def _draw(coverage: Coverage, asked: Reporting, folder: Path) -> str:
    """Return the table for the console."""

    def table(output_format: str) -> str:
        coverage.report(
            file=(text := io.StringIO()),
            show_missing="term-missing" in asked.kinds or None,
            skip_covered=asked.skip_covered or None,
            precision=asked.precision,
            ignore_errors=True,
            output_format=output_format,
        )
        return text.getvalue().rstrip()

    writers: dict[str, Callable[[], object]] = {
        "xml": lambda: coverage.xml_report(outfile=str(folder / "coverage.xml"), ignore_errors=True),
        "json": lambda: coverage.json_report(outfile=str(folder / "coverage.json"), ignore_errors=True),
        "lcov": lambda: coverage.lcov_report(outfile=str(folder / "coverage.lcov"), ignore_errors=True),
        "html": lambda: coverage.html_report(directory=str(folder / "html"), ignore_errors=True),
        "annotate": lambda: coverage.annotate(directory=str(folder / "annotated"), ignore_errors=True),
        "markdown": lambda: (folder / "coverage.md").write_text(table("markdown") + "\n", encoding="utf-8"),
    }
    for kind in {kind.removesuffix("-append") for kind in asked.kinds} & writers.keys():
        writers[kind]()
    return table("text") if asked.kinds & {"term", "term-missing"} else ""


def _produce(files: Mapping[str, FileCoverage], asked: Reporting, settings: Settings, folder: Path) -> str:
    root, cwd = settings.root.resolve(), settings.cwd.resolve()
    # Other machines gave these names, and the reports quote what the files hold.
    absent = [name for name in files if not inside(root, str(cwd / name))]
    config = inside(root, str(cwd / asked.config))
    if absent or not cwd.is_dir():
        _save_data(folder / _DATA, {str(cwd / name): file for name, file in files.items()})
        return f"its reports need sources that this folder lacks: {some(absent)}" if asked.kinds else ""
    with chdir(cwd), warnings.catch_warnings(action="ignore"):
        coverage = Coverage(str(folder / _DATA), config_file=str(config or ".coveragerc"), source=asked.sources or None)
        start = Path() if coverage.get_option("run:relative_files") else cwd
        _save_data(folder / _DATA, {str(start / name): file for name, file in files.items()})
        coverage.load()
        return _draw(coverage, asked, folder)


def write_coverage(files: Mapping[str, FileCoverage], asked: Reporting, settings: Settings, out: OutputFolder) -> str:
    """Return what is to be said: the table, or why there are no reports."""
    with tempfile.TemporaryDirectory(prefix="jr-") as scratch, writing(out.path / COVERAGE):
        try:
            said = _produce(files, asked, settings, Path(scratch))
        except Exception as error:  # The project's settings may name plugins, which can be missing or raise anything.
            said = f"its reports could not be written: {error}"
        for file in sorted(Path(scratch).rglob("*")):
            if file.is_file() and file.name != ".gitignore":
                data = out.masker.data(file.read_bytes()) if file.name.endswith(_QUOTING_SOURCE) else file.read_bytes()
                out.written.add(f"{COVERAGE}/{file.relative_to(scratch).as_posix()}", data)
    return f"{said}\nIts files are in {COVERAGE}/ of the output folder.".strip()
