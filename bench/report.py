"""Repeated measurements, and the Markdown that the benchmarks print."""

import argparse
import os
import re
import statistics
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
MIB = 2**20


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def new_parser(description: str | None, repeats: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--repeats", type=positive, default=repeats, help="turns per contender")
    return parser


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def alternate(contenders: Mapping[str, Callable[[], T]], repeats: int) -> dict[str, list[T]]:
    """Takes turns, so that a change in the machine's speed reaches every contender alike."""
    results: dict[str, list[T]] = {name: [] for name in contenders}
    for repeat in range(repeats):
        for name, measure in contenders.items():
            note(f"round {repeat + 1} of {repeats}: {name}")
            results[name].append(measure())
    return results


class Figure:
    """One value for each round. Two figures divide round by round."""

    def __init__(self, values: Iterable[float]) -> None:
        self.values = list(values)
        self.median = statistics.median(self.values)

    def __truediv__(self, other: "Figure") -> "Figure":
        return Figure(a / b for a, b in zip(self.values, other.values, strict=True))

    def __format__(self, spec: str) -> str:
        if len(self.values) == 1:
            return format(self.median, spec)
        return f"{self.median:{spec}} ({min(self.values):{spec}} to {max(self.values):{spec}})"


@dataclass(frozen=True)
class Target:
    low: float | None = None
    high: float | None = None

    def row(self, name: str, figure: Figure, spec: str = ".2f") -> list[str]:
        limits = [
            f"{words} {limit:{spec}}"
            for words, limit in (("at least", self.low), ("at most", self.high))
            if limit is not None
        ]
        under = self.low is not None and figure.median < self.low
        over = self.high is not None and figure.median > self.high
        verdict = "**missed**" if under or over else "met"
        return [name, format(figure, spec), ", ".join(limits), verdict if limits else ""]


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def print_targets(rows: Iterable[Sequence[str]]) -> None:
    print_table(("Measure", "Figure", "Target", "Result"), rows)


def print_method(repeats: int) -> None:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(
        f"{names[0] if names else os.uname().machine}, {len(os.sched_getaffinity(0))} cores, "
        f"load {os.getloadavg()[0]:.1f} at the start. Alternating rounds: {repeats}. "
        "Each figure is their median, with the lowest and the highest in brackets.",
        flush=True,
    )
