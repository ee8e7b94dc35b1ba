"""The validation loss that --bf16 ends at, against fp32, on real text. It needs no idle machine."""

import argparse
import json
import statistics
from pathlib import Path

from contenders import BUILD, output_of, scratch_folder
from report import Figure, Target, note, positive, print_table, print_targets


def final_loss(options: argparse.Namespace, seed: int, switch: str) -> float:
    note(f"seed {seed}, {switch}")
    with scratch_folder() as run:
        command = [BUILD / "lockstep", "train", "--data-path", options.text, "--save", run, switch]
        command += ["--train-iters", options.steps, "--seed", seed, "--eval-iters", 0]
        output_of(*command, "--log-interval", options.steps, *options.flags.split())
        last = (run / "metrics.jsonl").read_text().splitlines()[-1]
    return float(json.loads(last)["valid_loss"])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("text", type=Path, help="about a megabyte, such as Tiny Shakespeare")
    parser.add_argument("--steps", type=positive, default=600, help="of the default model")
    parser.add_argument("--seeds", type=positive, default=3, help="runs of each kind")
    parser.add_argument("--flags", default="", help="more options for lockstep train")
    options = parser.parse_args()

    seeds = range(1, options.seeds + 1)
    exact = [final_loss(options, seed, "--no-bf16") for seed in seeds]
    rounded = [final_loss(options, seed, "--bf16") for seed in seeds]
    changes = [b / a - 1 for a, b in zip(exact, rounded, strict=True)]
    rows = zip(seeds, exact, rounded, changes, strict=True)
    print_table(
        ("Seed", "fp32", "bf16", "Change"),
        ([str(seed), f"{a:.4f}", f"{b:.4f}", f"{change:+.2%}"] for seed, a, b, change in rows),
    )
    mean = statistics.mean(rounded) / statistics.mean(exact) - 1
    print_targets(
        Target(low=-0.01, high=0.01).row(name, Figure([change]), "+.2%")
        for name, change in (("Change of the mean", mean), ("Largest", max(changes, key=abs)))
    )


if __name__ == "__main__":
    main()
