"""Peak memory per rank at each stage, against `lockstep plan` and against PyTorch.
At stage 0, eight ranks of smol135 need about 19 GiB together."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from contenders import WARM_UP_STEPS, Lockstep, PyTorch, Run, scratch_folder
from report import (
    MIB,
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

LEANEST = "2 ranks, stage 3 with recomputation"


def main() -> None:
    parser = new_parser(__doc__, repeats=1)
    parser.add_argument("--shape", choices=SHAPES, default="smol135")
    parser.add_argument("--ranks", type=positive, default=8, help="with one short sequence each")
    options = parser.parse_args()
    print_method(options.repeats)

    shape = SHAPES[options.shape]
    many = f"{options.ranks} ranks with 32 tokens each"
    with scratch_folder() as scratch:
        two = Lockstep(scratch, shape)
        ours = {f"2 ranks, stage {n}": replace(two, flags=f"--zero-stage {n}") for n in range(4)}
        ours[LEANEST] = replace(two, flags="--zero-stage 3 --recompute-activations")
        short = replace(shape, sequence=32, batch=options.ranks)
        for stage in (0, 2):
            flags = f"--micro-batch-size 1 --zero-stage {stage}"
            ours[f"{many}, stage {stage}"] = Lockstep(scratch, short, options.ranks, flags=flags)
        peers = {f"PyTorch, 2 ranks, {mode}": PyTorch(mode) for mode in ("zero1", "fsdp")}
        contenders: dict[str, Callable[[], Run]] = {
            name: partial(variant.train, WARM_UP_STEPS) for name, variant in ours.items()
        }
        for name, peer in peers.items():
            contenders[name] = partial(peer.train, options.shape, WARM_UP_STEPS)
        results = alternate(contenders, options.repeats)
        planned = {
            name: max(rank["peak_bytes"] for rank in variant.plan()["ranks"]) / MIB
            for name, variant in ours.items()
        }

    peaks = {name: Figure(run.peak_bytes / MIB for run in runs) for name, runs in results.items()}
    print_table(
        (f"`{options.shape}`", "Peak MiB of the largest rank", "Planned"),
        (
            [name, f"{peak:,.0f}", f"{planned[name]:,.0f}" if name in planned else ""]
            for name, peak in peaks.items()
        ),
    )
    pytorch = min((peaks[name] for name in peers), key=lambda peak: peak.median)
    sharded = peaks[f"{many}, stage 2"] / peaks[f"{many}, stage 0"]
    rows = [
        Target(high=0.5).row(f"{many}: stage 2 over stage 0", sharded),
        Target(high=0.5).row(f"{LEANEST}, over PyTorch's lowest", peaks[LEANEST] / pytorch),
    ]
    for name, plan in planned.items():
        ratio = Figure(plan / peak for peak in peaks[name].values)
        rows.append(Target(0.9, 1.1).row(f"{name}: planned over measured", ratio))
    print_targets(rows)


if __name__ == "__main__":
    main()
