"""Muon and local steps, against PyTorch from the same initial weights and data."""

import copy
from dataclasses import replace

import pytest
import torch
from models import TEXT, Recipe, assert_within, load, mean_loss, run, stream_samples, train

SIZES = {"num_layers": 2, "hidden_size": 48, "num_attention_heads": 4, "num_query_groups": 2}
RECIPE = Recipe(train_iters=12, global_batch_size=8)
SAMPLES = stream_samples(list(TEXT.encode()), RECIPE.seq_length)
MUON_LR = 0.02


@pytest.fixture
def options(tmp_path):
    (tmp_path / "book.txt").write_bytes(TEXT.encode())
    options = {"data_path": tmp_path / "book.txt", **SIZES}
    run("train", save=tmp_path / "start", train_iters=0, seq_length=RECIPE.seq_length, **options)
    return options


def adamw_for(weights):
    groups = [
        {"params": [w for w in weights if w.dim() == 2], "weight_decay": RECIPE.weight_decay},
        {"params": [w for w in weights if w.dim() == 1], "weight_decay": 0},
    ]
    return torch.optim.AdamW(groups, lr=RECIPE.lr, betas=(0.9, 0.95))


def take_step(model, optimizers, step, rows):
    first = (step - 1) * RECIPE.global_batch_size
    loss = mean_loss(model, [SAMPLES[(first + row) % len(SAMPLES)] for row in rows])
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), RECIPE.clip_grad)
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["lr"] = optimizer.defaults["lr"] * RECIPE.rate(step) / RECIPE.lr
        optimizer.step()
        optimizer.zero_grad()
    return loss.item()


def assert_same_change(tolerance, tmp_path, model):
    """Each tensor's distance from PyTorch's, relative to how far it has moved."""
    tensors = (load(tmp_path / name / "model").parameters() for name in ("run", "start"))
    with torch.no_grad():
        errors = [
            ((ours - theirs).norm() / (theirs - start).norm()).item()
            for ours, start, theirs in zip(*tensors, model.parameters(), strict=True)
        ]
    assert_within(tolerance, "relative change of the weights", errors)


@pytest.mark.parametrize("in_fp32", [False, True])
def test_muon_follows_pytorch(in_fp32, options, tmp_path, monkeypatch):
    if in_fp32:  # PyTorch's own code, without its one cast
        monkeypatch.setattr(torch.Tensor, "bfloat16", torch.Tensor.clone)
    recipe = replace(RECIPE, optimizer="muon")
    ours = train(recipe, tmp_path / "run", muon_lr=MUON_LR, world_size=2, **options)

    model = load(tmp_path / "start/model")
    matrices = [w for w in model.model.layers.parameters() if w.dim() == 2]
    others = [w for w in model.parameters() if all(w is not matrix for matrix in matrices)]
    optimizers = [adamw_for(others), torch.optim.Muon(matrices, lr=MUON_LR, weight_decay=0.1)]
    rows = range(RECIPE.global_batch_size)
    errors = [row["loss"] - take_step(model, optimizers, row["step"], rows) for row in ours]
    assert_within(1e-4 if in_fp32 else 1e-2, "training loss", errors)
    assert_same_change(1e-3 if in_fp32 else 1e-1, tmp_path, model)


def test_local_steps_follow_the_paper(options, tmp_path):
    outer = {"local_steps": 3, "workers": 2, "outer_lr": 0.7, "outer_momentum": 0.9}
    ours = train(RECIPE, tmp_path / "run", world_size=4, **outer, **options)

    model = load(tmp_path / "start/model")
    nesterov = torch.optim.SGD(model.parameters(), lr=0.7, momentum=0.9, nesterov=True)
    workers = [copy.deepcopy(model) for _ in range(2)]
    optimizers = [adamw_for(list(worker.parameters())) for worker in workers]
    rows = [(0, 1, 4, 5), (2, 3, 6, 7)]  # micro-batches of two go to the workers in turn
    errors = []
    for row in ours:
        losses = [take_step(workers[k], [optimizers[k]], row["step"], rows[k]) for k in range(2)]
        errors.append(row["loss"] - sum(losses) / 2)
        if row["step"] % 3:
            continue
        for shared, a, b in zip(*(m.parameters() for m in (model, *workers)), strict=True):
            shared.grad = (shared - (a + b) / 2).detach()
        nesterov.step()
        for worker in workers:
            worker.load_state_dict(model.state_dict())
    assert_within(1e-4, "training loss", errors)
    assert_same_change(1e-3, tmp_path, model)
