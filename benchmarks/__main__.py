"""Runs benchmarks one after another, and prints a Markdown table of the ratios."""

import argparse
import importlib
from pathlib import Path

from benchmarks.harness import Comparison

SUBJECTS = sorted(
    path.stem for path in Path(__file__).parent.glob("[!_]*.py") if "\ndef run(" in path.read_text()
)


def figure(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def table_row(result: Comparison) -> str:
    verdict = "" if result.ratio >= result.target else " **missed**"
    cells = [
        result.work,
        figure(result.ours, result.unit),
        result.peer,
        figure(result.theirs, result.unit),
        f"{result.ratio:.2f}x",
        f"{result.target:g}x{verdict}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("subjects", nargs="*", help=f"any of {', '.join(SUBJECTS)}; default: all")
    parser.add_argument("--quick", action="store_true", help="small inputs, to see that it runs")
    arguments = parser.parse_args()
    for subject in arguments.subjects or SUBJECTS:
        print(f"\n### {subject}\n")
        print("| Work | Oddsmith | Peer or bound | Theirs | Ratio | Target |")
        print("| --- | --: | --- | --: | --: | --- |")
        for result in importlib.import_module(f"benchmarks.{subject}").run(arguments.quick):
            print(table_row(result), flush=True)


if __name__ == "__main__":
    main()
