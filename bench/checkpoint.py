"""Time to save and to load a checkpoint, against a plain copy and fsync of the same files, and
the memory that each adds."""

import os
import shutil
import time
from dataclasses import dataclass, replace
from pathlib import Path

from contenders import Lockstep, scratch_folder
from report import Figure, Target, alternate, new_parser, positive, print_method, print_targets
from shapes import SHAPES


@dataclass(frozen=True)
class Round:
    copy_seconds: float
    save_seconds: float
    load_seconds: float
    save_rise: float
    load_rise: float


def time_copy(folder: Path, copy: Path) -> float:
    os.sync()
    started = time.perf_counter()
    shutil.copytree(folder, copy)
    for path in (*copy.rglob("*"), copy):
        file = os.open(path, os.O_RDONLY)
        os.fsync(file)
        os.close(file)
    seconds = time.perf_counter() - started
    shutil.rmtree(copy)
    os.sync()
    return seconds


def rise(before: list[int], after: list[int]) -> float:
    """Of the rank whose peak rose most."""
    return max(high / low - 1 for low, high in zip(before, after, strict=True))


def measure(ours: Lockstep) -> Round:
    """Stops after two steps, resumes for a third, and copies the checkpoint in between."""
    ours = replace(ours, flags=f"{ours.flags} --exit-interval 2")
    saved = ours.train(3)
    (checkpoint,) = (ours.folder / "checkpoints").glob("step-*")
    copy_seconds = time_copy(checkpoint, ours.scratch / "copy")
    loaded = ours.train(3, resume=True)
    training = saved.summary["peak_rss_before_save_bytes"]
    return Round(
        copy_seconds,
        saved.summary["save_seconds"],
        loaded.summary["load_seconds"],
        rise(training, saved.peak_bytes_by_rank),
        rise(training, loaded.summary["peak_rss_before_save_bytes"]),
    )


def main() -> None:
    parser = new_parser(__doc__, repeats=3)
    parser.add_argument("--shape", choices=SHAPES, default="smol135")
    parser.add_argument("--ranks", type=positive, default=2)
    parser.add_argument("--flags", default="", help="more options for lockstep train")
    options = parser.parse_args()
    print_method(options.repeats)

    # Short sequences, so that activations hide no rise in memory.
    shape = replace(SHAPES[options.shape], sequence=32, batch=options.ranks)
    with scratch_folder() as scratch:
        flags = f"--micro-batch-size 1 {options.flags}"
        ours = Lockstep(scratch, shape, options.ranks, flags=flags)
        (rounds,) = alternate({"save, copy, load": lambda: measure(ours)}, options.repeats).values()

    copy = Figure(each.copy_seconds for each in rounds)
    rows = [Target().row(f"`{options.shape}`: seconds to copy and fsync", copy)]
    for name, seconds, rises in (
        ("Saving", Figure(r.save_seconds for r in rounds), Figure(r.save_rise for r in rounds)),
        ("Loading", Figure(r.load_seconds for r in rounds), Figure(r.load_rise for r in rounds)),
    ):
        rows += [
            Target().row(f"{name} on {options.ranks} ranks: seconds", seconds),
            Target(high=2).row(f"{name}: time over the copy's", seconds / copy),
            Target(high=0.1).row(f"{name}: rise in peak memory", rises, ".1%"),
        ]
    print_targets(rows)


if __name__ == "__main__":
    main()
