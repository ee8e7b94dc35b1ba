"""lockstep generate, on models whose next token is known."""

import subprocess

import pytest
import torch
import transformers
from models import PROGRAM, run

END = 256


def save_chain(folder, follows, vocabulary=257, **config):
    """A model for the byte tokenizer that only looks at the last token. `follows` maps that to
    the next ones, likeliest first; after any other, all tokens are equally likely."""
    config = transformers.LlamaConfig(
        vocab_size=vocabulary,
        hidden_size=16,
        intermediate_size=4,
        num_hidden_layers=1,
        num_attention_heads=2,
        max_position_embeddings=8,
        **{"eos_token_id": None, **config},
    )
    model = transformers.LlamaForCausalLM(config)
    with torch.no_grad():
        for weight in model.parameters():
            weight.fill_(weight.dim() == 1)
        for feature, (token, choices) in enumerate(follows.items()):
            model.model.embed_tokens.weight[token, feature] = 1
            for rank, choice in enumerate(choices):
                model.lm_head.weight[choice, feature] = 20 - 10 * rank
    model.save_pretrained(folder)
    return folder


def chain(*tokens):
    return {token: [following] for token, following in zip(tokens, tokens[1:], strict=False)}


def generate(folder, prompt, **options):
    return run("generate", model=folder, tokenizer="bytes", prompt=prompt, **options)


def failure(*arguments):
    result = subprocess.run([PROGRAM, "generate", *arguments], capture_output=True)
    assert result.returncode == 2
    return result.stderr.decode()


def test_it_stops_at_any_end_token_or_after_max_tokens(tmp_path):
    follows = chain(*b"abc", END, *b"de.f")
    folder = save_chain(tmp_path, follows, eos_token_id=[5, ord(".")])
    assert generate(folder, "a") == "abc\n"
    assert generate(folder, "d") == "de\n"
    assert generate(folder, "a", max_tokens=1) == "ab\n"
    assert generate(folder, "a", max_tokens=0) == "a\n"
    assert generate(folder, "") == "de\n"


def test_prompt_and_text_may_be_longer_than_the_model_sees(tmp_path):
    folder = save_chain(tmp_path, chain(*b"abca"))
    assert generate(folder, "x" * 50 + "c", max_tokens=60) == "x" * 50 + "c" + "abc" * 20 + "\n"


def test_a_character_is_whole_or_absent(tmp_path):
    folder = save_chain(tmp_path, chain(*"a€a".encode()))
    texts = [generate(folder, "a", max_tokens=count) for count in (2, 3, 5)]
    assert texts == ["a\n", "a€\n", "a€a\n"]


def test_ids_that_the_tokenizer_lacks_are_not_sampled(tmp_path):
    folder = save_chain(tmp_path, {ord("a"): [299, ord("b")], ord("b"): [END]}, vocabulary=300)
    assert generate(folder, "a") == "ab\n"


def test_the_seed_alone_decides_the_text_which_is_utf8_even_from_random_bytes(tmp_path):
    folder = save_chain(tmp_path, {})
    text = generate(folder, "a", seed=1, threads=1)
    assert "\ufffd" in text
    assert generate(folder, "a", seed=1, threads=3) == text
    assert generate(folder, "a", seed=2, threads=1) != text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--prompt", "A"], "has no tokenizer"),
        (["--tokenizer", "bytes", "--prompt", "z"], "token 122 is outside the model's vocabulary"),
        (["--tokenizer", "bytes", "--prompt", b"caf\xe9"], "UTF-8"),
    ],
)
def test_a_prompt_that_cannot_be_tokenized_is_refused(arguments, message, tmp_path):
    assert message in failure("--model", save_chain(tmp_path, {}, vocabulary=100), *arguments)


def test_weights_that_are_not_finite_are_reported(tmp_path):
    model = transformers.LlamaForCausalLM.from_pretrained(save_chain(tmp_path / "sound", {}))
    model.model.norm.weight.data[0] = torch.nan
    model.save_pretrained(tmp_path / "broken")
    arguments = ["--model", tmp_path / "broken", "--tokenizer", "bytes", "--prompt", "a"]
    assert "not finite" in failure(*arguments)
