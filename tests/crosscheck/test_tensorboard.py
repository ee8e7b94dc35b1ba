"""The event files, through TensorBoard's own readers."""

import json
import math
import shutil
import time

import numpy as np
import pytest
from models import TEXT, run
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

TINY = {"num_layers": 1, "hidden_size": 32, "seq_length": 16, "global_batch_size": 4}
TAGS = {"loss", "valid_loss", "grad_norm", "lr", "step_seconds", "wait_seconds", "bytes_sent"}


@pytest.fixture
def train(tmp_path):
    book = tmp_path / "book.txt"
    book.write_text(TEXT)
    options = {"data_path": book, "save": tmp_path, "train_iters": 200, "eval_interval": 50, **TINY}
    return lambda **more: run("train", **options | more)


def event_files(folder):
    return sorted(folder.glob("events.out.tfevents.*"))


def assert_events_match_metrics(folder):
    rows = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    for row in rows:
        row["tokens_per_second"] = row["tokens"] / row["step_seconds"]
    # Without purging, so that a step that is there twice would show.
    reader = event_accumulator.EventAccumulator(str(folder), purge_orphaned_data=False).Reload()
    assert set(reader.Tags()["scalars"]) == TAGS | {"tokens_per_second"}
    for tag in reader.Tags()["scalars"]:
        expected = [(row["step"], np.float32(row[tag])) for row in rows if tag in row]
        assert [(event.step, event.value) for event in reader.Scalars(tag)] == expected
    assert abs(reader.Scalars("loss")[-1].wall_time - time.time()) < 600
    return len(rows)


def test_every_step_is_there_once_after_a_stop_and_a_resume(train, tmp_path):
    train(exit_interval=130)
    assert assert_events_match_metrics(tmp_path) == 130
    train(world_size=2)
    assert assert_events_match_metrics(tmp_path) == 200


@pytest.mark.parametrize("tail", [b"\x90\x00\x00", bytes(300)], ids=["torn", "zeros"])
def test_steps_after_the_checkpoint_are_replaced_also_for_a_reader_that_saw_them(
    train, tmp_path, tail
):
    train(exit_interval=60, save_interval=50, keep_checkpoints=9)
    train(exit_interval=140, save_interval=50, keep_checkpoints=9)
    watching = plugin_event_accumulator.EventAccumulator(str(tmp_path), {"tensors": 0}).Reload()
    assert watching.Tensors("loss")[-1].step == 140
    # As after a crash that left step 50 as the newest checkpoint.
    for step in (60, 100, 140):
        shutil.rmtree(tmp_path / f"checkpoints/step-{step}")
    for file in event_files(tmp_path):
        file.write_bytes(file.read_bytes() + tail)
    train()
    assert assert_events_match_metrics(tmp_path) == 200
    assert [event.step for event in watching.Reload().Tensors("loss")] == list(range(1, 201))


def test_a_loss_that_is_not_finite_is_kept_although_the_run_fails(train, tmp_path):
    with pytest.raises(AssertionError, match="not finite for 5 steps"):
        train(optimizer="sgd", lr=1e6, clip_grad=0, lr_warmup_iters=0)
    (file,) = event_files(tmp_path)
    events = [event for event in LegacyEventFileLoader(str(file)).Load() if event.summary.value]
    assert len(events) == len((tmp_path / "metrics.jsonl").read_text().splitlines())
    last = {value.tag: value.simple_value for value in events[-1].summary.value}
    assert not math.isfinite(last["loss"] + last["grad_norm"])
