"""The models and batches that the benchmarks train, shared by Lockstep's side and PyTorch's."""

from dataclasses import dataclass

GPT2_POSITIONS = 1024


@dataclass(frozen=True)
class Shape:
    """Llama-style unless `gpt2` is set. Embeddings are tied."""

    layers: int
    width: int
    heads: int
    kv_heads: int
    ffn: int
    vocabulary: int
    sequence: int
    batch: int
    gpt2: bool = False

    @property
    def parameters(self) -> int:
        width = self.width
        attention = 2 * width * (width + width // self.heads * self.kv_heads)
        if self.gpt2:
            block = attention + 2 * width * self.ffn + 9 * width + self.ffn
            return self.layers * block + (self.vocabulary + GPT2_POSITIONS + 2) * width
        block = attention + 3 * width * self.ffn + 2 * width
        return self.layers * block + (self.vocabulary + 1) * width

    @property
    def tokens_per_step(self) -> int:
        return self.batch * self.sequence

    @property
    def flops_per_step(self) -> int:
        """Forward and backward by the usual count, with only the causal half of attention."""
        attention = self.layers * self.width * self.sequence
        return 6 * (self.parameters + attention) * self.tokens_per_step


SHAPES = {
    "tiny": Shape(4, 128, 4, 4, 384, 256, 128, 16),
    "small": Shape(6, 288, 6, 6, 768, 8192, 256, 8),
    "long": Shape(4, 256, 4, 2, 704, 8192, 2048, 2),
    "smol135": Shape(30, 576, 9, 3, 1536, 49152, 256, 4),
    "odd-narrow": Shape(5, 200, 5, 1, 555, 5003, 199, 8),
    "odd-wide": Shape(3, 420, 7, 7, 1111, 10007, 333, 4),
    "gpt2": Shape(12, 768, 12, 12, 3072, 50257, 256, 4, gpt2=True),
}
