"""What each overlap saves between two hosts on a slow link, against PyTorch on the same link, and
how well `lockstep plan` predicts the traffic and the step time. Needs root, for tools/hosts."""

import argparse
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from contenders import HOSTS, WARM_UP_STEPS, Lockstep, PyTorch, Run, output_of, scratch_folder
from report import (
    Figure,
    Target,
    alternate,
    new_parser,
    positive,
    print_method,
    print_table,
    print_targets,
)
from shapes import SHAPES

SWITCHES = {
    "gradients with backward": "overlap-grad-reduce",
    "gather with the optimizer": "overlap-param-gather-with-optimizer-step",
    "gather with forward": "overlap-param-gather",
}
NONE, ALL, LOCAL = "No overlap", "All overlaps", "All overlaps, on one host"


def with_overlaps(ours: Lockstep, *names: str) -> Lockstep:
    off = "".join(f" --no-{flag}" for name, flag in SWITCHES.items() if name not in names)
    return replace(ours, flags=ours.flags + off)


def kernel_bytes_per_step(ours: Lockstep) -> float:
    """The second host's. The difference of two runs leaves out the start and the saving."""
    counts = [int(output_of(HOSTS, "sent", 2))]
    for steps in (1, 5):
        ours.train(steps)
        counts.append(int(output_of(HOSTS, "sent", 2)))
    return ((counts[2] - counts[1]) - (counts[1] - counts[0])) / 4


def plan_rows(ours: Lockstep, times: dict[str, Figure], mbit: int) -> list[list[str]]:
    gflops = ours.shape.flops_per_step / times[LOCAL].median / ours.ranks / 1e9
    plan = ours.plan("--link-gbit", mbit / 1000, "--gflops", gflops)
    planned, estimate = plan["ranks"][1]["bytes_sent_per_step"], plan["estimated_step_seconds"]
    return [
        Target(0.9, 1.1).row(
            f"The kernel's count of bytes over the planned {planned / 1e6:.1f} MB a step",
            Figure([kernel_bytes_per_step(ours) / planned]),
        ),
        Target().row(
            f"Step time over the plan's {estimate:.3f} s, given {gflops:.0f} GFLOP/s a rank",
            Figure(seconds / estimate for seconds in times[ALL].values),
        ),
    ]


def saving(faster: Figure, slower: Figure) -> Figure:
    return Figure(1 - ratio for ratio in (faster / slower).values)


def measure(ours: Lockstep, options: argparse.Namespace) -> None:
    steps = WARM_UP_STEPS + options.steps
    variants = {NONE: with_overlaps(ours)}
    variants |= {f"Only {name}": with_overlaps(ours, name) for name in SWITCHES}
    variants |= {ALL: ours, LOCAL: replace(ours, on_hosts=False)}
    contenders: dict[str, Callable[[], Run]] = {
        name: partial(variant.train, steps) for name, variant in variants.items()
    }
    peers = [PyTorch(mode, options.compile, True, on_hosts=True) for mode in ("zero1", "fsdp")]
    contenders |= {f"PyTorch, {peer}": partial(peer.train, options.shape, steps) for peer in peers}
    results = alternate(contenders, options.repeats)

    times = {name: Figure(run.step_seconds for run in runs) for name, runs in results.items()}
    print_table(
        (f"`{options.shape}` at {options.mbit} Mbit/s", "Seconds a step", "Tokens/s", "Time saved"),
        (
            [
                name,
                f"{time:.3f}",
                f"{ours.shape.tokens_per_step / time.median:,.0f}",
                f"{saving(time, times[NONE]):.0%}" if name in variants and name != NONE else "",
            ]
            for name, time in times.items()
        ),
    )
    pytorch = min((times[f"PyTorch, {peer}"] for peer in peers), key=lambda time: time.median)
    gathers = saving(times[ALL], times["Only gradients with backward"])
    rows = [
        Target(low=0.2).row("Time saved by all overlaps", saving(times[ALL], times[NONE]), ".0%"),
        Target(low=0.1).row("Time saved by adding both gather overlaps", gathers, ".0%"),
        Target(low=1.8).row("Speed against PyTorch's faster sharded mode", pytorch / times[ALL]),
    ]
    print_targets(rows + plan_rows(ours, times, options.mbit))


def main() -> None:
    parser = new_parser(__doc__, repeats=3)
    parser.add_argument("--shape", choices=SHAPES, default="small")
    parser.add_argument("--mbit", type=positive, default=400, help="each host's sending rate")
    parser.add_argument("--steps", type=positive, default=4, help="timed steps in a turn")
    parser.add_argument("--compile", action="store_true", help="let PyTorch compile its model")
    parser.add_argument("--flags", default="", help="more options for lockstep train")
    options = parser.parse_args()
    if os.geteuid() != 0:
        parser.error("the test hosts are network namespaces, which need root")
    print_method(options.repeats)

    shape = SHAPES[options.shape]
    flags = f"--micro-batch-size {shape.batch // 2} {options.flags}"  # one exchange, as in PyTorch
    os.environ["LOCKSTEP_HOSTS_PREFIX"] = f"bench{os.getpid()}"
    try:
        output_of(HOSTS, "up", 2, f"{options.mbit}mbit")
        with scratch_folder() as scratch:
            measure(Lockstep(scratch, shape, flags=flags, on_hosts=True), options)
    finally:
        output_of(HOSTS, "down")


if __name__ == "__main__":
    main()
