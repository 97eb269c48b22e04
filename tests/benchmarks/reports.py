"""Time and size of each report, from small runs to 20,000 failures: python -m tests.benchmarks.reports"""

import contextlib
import io
import tempfile
import time
from pathlib import Path

from jenkins_resilient.reports.console import Console
from jenkins_resilient.reports.html.page import page
from jenkins_resilient.reports.junit import write_junit
from tests.reports.samples import large


def junit(record, out):
    with (out / "junit.xml").open("wb") as file:
        write_junit(record, out, file)
        return file.tell()


def html(record, out):
    return len(page(record, out))


def console(record, out):
    with contextlib.redirect_stdout(io.StringIO()) as text:
        progress = Console()
        for test in record.tests:
            for number, attempt in enumerate(test.attempts, 1):
                progress.attempted(test.case, number, attempt)
            progress.settled(test)
        progress.summarise(record, out)
    return len(text.getvalue())


def best_of_three(report, record, out):
    times = []
    for _ in range(3):
        started = time.process_time()
        size = report(record, out)
        times.append(time.process_time() - started)
    return f"{min(times):.3f} s, {size / 1000:,.0f} kB"


def main():
    print("| Tests | Failed | report.html | junit.xml | Console |\n|--:|--:|--:|--:|--:|")
    for size, failing in ((20, 0), (2_000, 0), (20_000, 0), (20_000, 20_000)):
        with tempfile.TemporaryDirectory() as folder:
            record = large(Path(folder), size, failing)
            cells = [best_of_three(report, record, Path(folder)) for report in (html, junit, console)]
        print(f"| {size:,} | {failing:,} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
