"""What gradient compression, local steps and Muon save and cost, on real text between two hosts.
Needs root, for tools/hosts.

Losses and bytes do not depend on the link, so they come from whole runs on a fast one. Step times
come from short, alternating runs on each link, and wall time is steps times step time."""

import argparse
import json
import os
import shlex
import shutil
import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from contenders import BUILD, HOSTS, Lockstep, output_of, scratch_folder
from report import (
    Figure,
    Target,
    alternate,
    new_parser,
    note,
    print_method,
    print_table,
    print_targets,
)
from shapes import SHAPES

MODEL = "--num-layers 4 --hidden-size 64 --seq-length 128 --global-batch-size 16"
MODEL += " --micro-batch-size 8 --eval-interval 75 --eval-iters 0"
STEPS, MUON_STEPS, LOCAL_STEPS = 900, 450, 75
# Local steps cost less in a longer run. Two rounds a step, the default for this batch, send more
# in the plain run, so the same saving allows more frequent outer steps.
LONG_STEPS, LONG_LOCAL_STEPS, LONG_FLAGS = 1500, 50, "--micro-batch-size 4"
SEEDS = (1, 2, 3)
FAST, SLOW = "10gbit", "100mbit"


@dataclass(frozen=True)
class Method:
    flags: str
    steps: int = STEPS


@dataclass(frozen=True)
class Outcome:
    curves: list[dict[int, float]]  # validation loss by step, for each seed
    bytes_per_step: float
    gradient_bytes: int

    @property
    def loss(self) -> Figure:
        return Figure(curve[max(curve)] for curve in self.curves)

    @property
    def mean_loss(self) -> float:
        return statistics.mean(self.loss.values)


@contextmanager
def hosts(rate: str) -> Iterator[None]:
    os.environ["LOCKSTEP_HOSTS_PREFIX"] = f"bench{os.getpid()}"
    try:
        output_of(HOSTS, "up", 2, rate)
        yield
    finally:
        output_of(HOSTS, "down")


def read_lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_text().splitlines()]


@dataclass(frozen=True)
class Trainer:
    text: Path
    folder: Path

    def train(self, method: Method, run: Path, *more: object) -> list[Any]:
        """A run that is already finished is only read."""
        command = [HOSTS, "on", 1, BUILD / "lockstep", "train", "--hosts", "10.77.0.1,10.77.0.2"]
        command += [*shlex.split(f"{MODEL} {method.flags}"), "--data-path", self.text]
        command += ["--threads", 1, "--log-interval", 1000, "--train-iters", method.steps]
        output_of(*command, "--save", run, *more)
        return read_lines(run / "metrics.jsonl")

    def outcome(self, method: Method, seeds: tuple[int, ...] = SEEDS) -> Outcome:
        curves = []
        for seed in seeds:
            note(f"{method.flags}, seed {seed}")
            name = f"{method.flags} {method.steps} {seed}".replace("--", "").replace(" ", "_")
            rows = self.train(method, self.folder / name, "--seed", seed)
            curves.append({row["step"]: row["valid_loss"] for row in rows if "valid_loss" in row})
        traced = self.folder / "traced"
        shutil.rmtree(traced, ignore_errors=True)
        self.train(method, traced, "--trace", "--exit-interval", 1)
        ledger = [row for row in read_lines(traced / "ledger.jsonl") if row["rank"] == 0]
        gradients = sum(row["bytes_sent"] for row in ledger if row["purpose"] == "gradient_reduce")
        return Outcome(curves, statistics.mean(row["bytes_sent"] for row in rows), gradients)

    def best_of(self, sweep: list[Method]) -> Method:
        """By the first seed."""
        losses = {method: self.outcome(method, SEEDS[:1]).mean_loss for method in sweep}
        rows = ([f"`{method.flags}`", f"{loss:.4f}"] for method, loss in losses.items())
        print_table((f"Sweep, {sweep[0].steps} steps", "Validation loss"), rows)
        return min(sweep, key=lambda method: losses[method])

    def step_seconds(self, method: Method) -> float:
        """The mean over one period of local steps, since the outer step counts too."""
        run = self.folder / "timed"
        shutil.rmtree(run, ignore_errors=True)
        steps = LOCAL_STEPS if "--local-steps" in method.flags else 30
        rows = self.train(method, run, "--exit-interval", steps)
        return float(statistics.mean(row["step_seconds"] for row in rows[2:]))


def choose_methods(trainer: Trainer) -> dict[str, Method]:
    adamw = trainer.best_of([Method(f"--lr {lr}") for lr in (0.003, 0.006, 0.012)])
    muon = f"{adamw.flags} --optimizer muon --muon-lr"
    local = f"--local-steps {LOCAL_STEPS} --lr"
    return {
        "AdamW": adamw,
        "bf16": Method(f"{adamw.flags} --grad-compression bf16"),
        "int8": Method(f"{adamw.flags} --grad-compression int8"),
        "Muon": trainer.best_of([Method(f"{muon} {lr}", MUON_STEPS) for lr in (0.01, 0.02, 0.04)]),
        "Local steps": trainer.best_of([Method(f"{local} {lr}") for lr in (0.003, 0.006, 0.012)]),
    }


def longer_methods(methods: dict[str, Method]) -> dict[str, Method]:
    local = methods["Local steps"].flags.replace(str(LOCAL_STEPS), str(LONG_LOCAL_STEPS), 1)
    return {
        "AdamW, longer": Method(f"{methods['AdamW'].flags} {LONG_FLAGS}", LONG_STEPS),
        "Local steps, longer": Method(f"{local} {LONG_FLAGS}", LONG_STEPS),
    }


def time_steps(
    trainer: Trainer, methods: dict[str, Method], rate: str, repeats: int
) -> dict[str, Figure]:
    with hosts(rate):
        turns = {name: partial(trainer.step_seconds, method) for name, method in methods.items()}
        return {name: Figure(times) for name, times in alternate(turns, repeats).items()}


def local_steps_speedup(repeats: int) -> Figure:
    """`small` on two hosts against one, with one thread each."""
    with hosts(SLOW), scratch_folder() as scratch:
        one = Lockstep(scratch, SHAPES["small"], ranks=1, flags="--micro-batch-size 4")
        two = replace(one, ranks=2, on_hosts=True, flags=f"{one.flags} --local-steps {LOCAL_STEPS}")
        turns = {"one host": partial(one.train, 12), "two": partial(two.train, LOCAL_STEPS)}
        single, double = (
            Figure(statistics.mean(run.seconds_by_step[2:]) for run in runs)
            for runs in alternate(turns, repeats).values()
        )
    return single / double


def plot(path: Path, outcomes: dict[str, Outcome], times: dict[str, dict[str, Figure]]) -> None:
    from matplotlib import figure, rc_context

    picture = figure.Figure(figsize=(9, 3.4), layout="constrained")
    for column, (title, seconds) in enumerate(times.items(), 1):
        axes = picture.add_subplot(1, len(times), column)
        for name, outcome in outcomes.items():
            steps = list(outcome.curves[0])
            losses = [statistics.mean(curve[step] for curve in outcome.curves) for step in steps]
            axes.plot([step * seconds[name].median for step in steps], losses, label=name)
        axes.set(title=title, xlabel="Wall time, seconds", ylabel="Validation loss")
        axes.set_xlim(left=0)
        axes.legend(frameon=False)
    with rc_context({"svg.fonttype": "none"}):
        picture.savefig(path, metadata={"Date": None})


def print_losses(methods: dict[str, Method], outcomes: dict[str, Outcome]) -> None:
    plain, int8 = outcomes["AdamW"], outcomes["int8"]
    base = {name: outcomes["AdamW, longer"] if "longer" in name else plain for name in outcomes}
    change = {n: Figure([of.mean_loss / base[n].mean_loss - 1]) for n, of in outcomes.items()}
    print_table(
        ("Method", "Options", "Steps", "Validation loss", "Change", "Bytes a step"),
        (
            [name, f"`{methods[name].flags}`", str(methods[name].steps)]
            + [f"{of.mean_loss:.4f} ({min(of.loss.values):.3f} to {max(of.loss.values):.3f})"]
            + [f"{change[name]:+.1%}", f"{of.bytes_per_step:,.0f}"]
            for name, of in outcomes.items()
        ),
    )
    gradient_share = Figure([int8.gradient_bytes / plain.gradient_bytes])
    total_share = Figure([int8.bytes_per_step / plain.bytes_per_step])
    rows = [
        Target(high=0.27).row("int8: share of the gradient bytes", gradient_share, ".1%"),
        Target(high=0.65).row("int8: share of all bytes", total_share, ".1%"),
        Target(high=0.01).row("int8: change in loss", change["int8"], "+.1%"),
        Target(high=0).row("Muon: change in loss", change["Muon"], "+.1%"),
    ]
    for name in ("Local steps", "Local steps, longer"):
        fewer = Figure([base[name].bytes_per_step / outcomes[name].bytes_per_step])
        rows.append(Target(low=50).row(f"{name}: times fewer bytes", fewer, ".0f"))
        rows.append(Target(high=0.03).row(f"{name}: change in loss", change[name], "+.1%"))
    print_targets(rows)


def print_times(times: dict[str, dict[str, Figure]], speedup: Figure) -> None:
    fast = next(iter(times.values()))
    print_table(
        ("Milliseconds a step", *times),
        ([name, *(f"{link[name].median * 1e3:.1f}" for link in times.values())] for name in fast),
    )
    share = Figure(ratio * MUON_STEPS / STEPS for ratio in (fast["Muon"] / fast["AdamW"]).values)
    print_targets(
        [
            Target(high=0.75).row("Muon: share of AdamW's wall time, fast link", share, ".0%"),
            Target(low=1.7).row("Local steps: `small` on two slow hosts against one", speedup),
        ]
    )


def parse_options() -> argparse.Namespace:
    parser = new_parser(__doc__, repeats=3)
    parser.add_argument("text", type=Path, help="about a megabyte, such as Tiny Shakespeare")
    parser.add_argument("--runs", type=Path, default=BUILD / "slow-networks", help="kept for reuse")
    parser.add_argument("--plot", type=Path, default=BUILD / "slow-networks.svg")
    parser.add_argument("--losses-only", action="store_true", help="needs no idle machine")
    if os.geteuid() != 0:
        parser.error("the test hosts are network namespaces, which need root")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    print_method(options.repeats)
    trainer = Trainer(options.text.resolve(), options.runs.resolve())
    with hosts(FAST):
        methods = choose_methods(trainer)
        outcomes = {name: trainer.outcome(method) for name, method in methods.items()}
        longer = longer_methods(methods)
        longer_outcomes = {name: trainer.outcome(method) for name, method in longer.items()}
    print_losses(methods | longer, outcomes | longer_outcomes)
    if options.losses_only:
        return
    links = {"10 Gbit/s": FAST, "100 Mbit/s": SLOW}
    times = {name: time_steps(trainer, methods, at, options.repeats) for name, at in links.items()}
    print_times(times, local_steps_speedup(options.repeats))
    plot(options.plot, outcomes, times)


if __name__ == "__main__":
    main()
