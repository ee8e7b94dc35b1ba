"""A model trained from scratch, against PyTorch from the same initial weights and data."""

from dataclasses import replace

import pytest
import torch
import transformers
from models import (
    TEXT,
    Recipe,
    assert_same_evaluation,
    assert_same_greedy_text,
    assert_same_steps,
    assert_within,
    load,
    run,
    stream_samples,
    train,
    train_with_pytorch,
)

SIZES = {
    "num_layers": 3,
    "hidden_size": 72,
    "num_attention_heads": 6,
    "num_query_groups": 2,
    "ffn_hidden_size": 150,
}
ADAMW = Recipe(train_iters=20, seq_length=48, lr_warmup_iters=5)
SGD = replace(ADAMW, optimizer="sgd", lr=0.05, min_lr=0.005, weight_decay=0.01)
FROZEN = ("model.embed_tokens.*", "model.layers.0.*", "*.k_proj.*")
# Large enough that the products take Strassen's method.
WIDE = {"num_layers": 1, "hidden_size": 528, "ffn_hidden_size": 555}
WIDE_BATCH = {"global_batch_size": 11, "micro_batch_size": 11, "lr": 3e-4, "min_lr": 3e-5}
CASES = {
    "tied": (ADAMW, {}),
    "untied": (ADAMW, {"untie_embeddings_and_output_weights": True}),
    "three ranks": (ADAMW, {"world_size": 3}),
    "wide": (replace(ADAMW, **WIDE_BATCH), WIDE),
    "sgd": (SGD, {}),
    "sgd unclipped": (replace(SGD, lr=0.01, min_lr=0, clip_grad=0), {"world_size": 2}),
    "frozen": (replace(ADAMW, freeze=FROZEN), {}),
    "frozen untied": (replace(SGD, freeze=FROZEN), {"untie_embeddings_and_output_weights": True}),
}


@pytest.fixture
def book(tmp_path):
    path = tmp_path / "book.txt"
    path.write_bytes(TEXT.encode())
    return path


@pytest.mark.parametrize("case", CASES)
def test_training_follows_pytorch_and_transformers_loads_the_result(case, book, tmp_path):
    recipe, options = CASES[case]
    options = {"data_path": book, **SIZES, **options}
    run("train", save=tmp_path / "start", train_iters=0, seq_length=recipe.seq_length, **options)
    model = load(tmp_path / "start/model")
    tied = model.lm_head.weight is model.model.embed_tokens.weight
    assert tied != options.get("untie_embeddings_and_output_weights", False)

    samples = stream_samples(list(TEXT.encode()), recipe.seq_length)
    ours = train(recipe, tmp_path / "run", **options)
    assert_same_steps(ours, train_with_pytorch(model, samples, recipe), 1e-4)
    assert ours[-1]["loss"] < ours[0]["loss"] - 0.1

    folder = tmp_path / "run/model"
    exported = load(folder)
    for saved, expected in zip(exported.parameters(), model.parameters(), strict=True):
        assert expected.requires_grad or torch.equal(saved, expected)
    with torch.no_grad():
        inputs = torch.tensor([samples[0][0]])
        assert_within(1e-3, "logits", exported(inputs).logits - model(inputs).logits)
    assert_same_evaluation(folder, exported, book, samples, recipe.seq_length)


def test_bf16_strays_from_fp32_about_as_far_as_pytorch_in_bf16(book, tmp_path):
    options = {"data_path": book, **SIZES}
    run("train", save=tmp_path / "start", train_iters=0, seq_length=ADAMW.seq_length, **options)
    samples = stream_samples(list(TEXT.encode()), ADAMW.seq_length)
    mixed = replace(ADAMW, bf16=True)
    exact, theirs = load(tmp_path / "start/model"), load(tmp_path / "start/model")
    train_with_pytorch(exact, samples, ADAMW)
    their_steps = train_with_pytorch(theirs, samples, mixed)
    our_steps = train(mixed, tmp_path / "run", world_size=2, **options)
    steps = zip(our_steps, their_steps, strict=True)
    assert_within(5e-3, "training loss", [a["loss"] - b["loss"] for a, b in steps])

    def distance(model):
        flat = torch.nn.utils.parameters_to_vector
        return torch.dist(flat(model.parameters()), flat(exact.parameters())).item()

    assert 0.3 < distance(load(tmp_path / "run/model")) / distance(theirs) < 1.5


def test_the_export_is_ready_for_text_in_transformers(book, tmp_path):
    train(replace(ADAMW, train_iters=100), tmp_path / "run", data_path=book, **SIZES)
    folder = tmp_path / "run/model"
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    text = " Ça va ,\tmon ami ?\n\x00😀"
    assert tokenizer(text).input_ids == list(text.encode())
    assert tokenizer.decode(list(text.encode())) == text
    model = load(folder)
    assert tokenizer.eos_token_id == model.generation_config.eos_token_id == 256
    assert_same_greedy_text(folder, model, "The harbour ", 30)
