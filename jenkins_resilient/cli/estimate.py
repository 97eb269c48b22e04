"""`jr estimate`"""

from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from jenkins_resilient.cli.options import history_option, json_option, print_json, print_lines
from jenkins_resilient.errors import UsageError
from jenkins_resilient.model import MOST_ATTEMPTS
from jenkins_resilient.policy.chance.from_one_rate import Estimate, check_target, estimate
from jenkins_resilient.policy.chance.probability import DEFAULT_TARGET, MOST_TESTS, check_count
from jenkins_resilient.reports.curve import success_svg
from jenkins_resilient.reports.estimate import estimate_lines, history_estimate_lines, time_lines
from jenkins_resilient.store.ownership import PLOT_FILE, write_ours
from jenkins_resilient.store.settings_file import load_settings, parse_probability

if TYPE_CHECKING:
    from jenkins_resilient.policy.chance.from_history import HistoryEstimate


def _count(name: str, text: str, most: int) -> int:
    """Reads 1e9 too."""
    try:
        number = float(text)
    except ValueError:
        raise UsageError(f"{name} is {text!r}", f"give a whole number from 1 to {most:,}, in plain digits") from None
    check_count(name, int(number) if number.is_integer() and abs(number) <= most else text, most)
    return int(number)


@click.command("estimate")
@click.option("--n", metavar="N", help="The number of tests.")
@click.option("--pf", metavar="P", help="The chance that an attempt fails falsely, as 0.01 or 1%.")
@click.option("--k", metavar="K", help="Attempts for each test.  [default: max(2, ceil(ln n))]")
@click.option("--target", metavar="P", help="The chance of green to aim for.  [default: 0.999]")
@history_option
@click.option("--plot", type=Path, metavar="FILE.svg", help="Draw the chance of green against the suite's size.")
@json_option
def estimate_command(
    n: str | None,
    pf: str | None,
    k: str | None,
    target: str | None,
    history: str | None,
    plot: Path | None,
    as_json: bool,
) -> None:
    """Work out a suite's chance of green.

    Give --n and --pf for a suite whose tests all flake alike, or neither to use the rates measured in history and
    to see the expected time by agents and slots.
    """
    if (n is None) != (pf is None):
        given, missing = ("--n", "--pf") if pf is None else ("--pf", "--n")
        raise UsageError(f"{given} needs {missing}", "give both, or neither to estimate from history")
    if pf is not None and history is not None:
        raise UsageError("both --pf and --history are given", "keep one")
    if plot and plot.suffix.lower() != ".svg":
        raise UsageError(f"--plot is {plot}, but the picture is an SVG", "give a name that ends in .svg")
    attempts = None if k is None else _count("--k", k, MOST_ATTEMPTS)
    aim = None if target is None else parse_probability("--target", target)
    if aim is not None:
        check_target(aim)
    answer: Estimate | HistoryEstimate
    times = {}
    if n is not None and pf is not None:
        answer = estimate(_count("--n", n, MOST_TESTS), parse_probability("--pf", pf), attempts, aim or DEFAULT_TARGET)
        lines = estimate_lines(answer)
    else:
        from jenkins_resilient.store.history.view import HistoryView

        view = HistoryView(load_settings(history=history))
        answer = view.estimate(attempts, aim)
        lines = chain(history_estimate_lines(answer), time_lines(view.times))
        times = {"times": view.times}
    if plot:
        write_ours(plot, PLOT_FILE, success_svg(answer.pf, answer.n, answer.k, answer.success_probability))
    if as_json:
        print_json(msgspec.to_builtins(answer) | times)
    else:
        print_lines(lines)
