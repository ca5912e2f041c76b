"""SigLIP's two towers in NumPy (Zhai et al., 2023), for google/siglip-base-patch16-224.

A text becomes 64 tokens, and a picture 196 patches. Each is a row of 768 values, and each tower passes its
rows through 12 transformer layers before it pools them into one. The weights are mapped from the published
file, so a typed query reads only the text tower. Nothing changes after loading, so threads can share a model.
"""

import json
import math
import string
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from sentencepiece import SentencePieceProcessor

Rows = NDArray[np.float32]  # (n_inputs, n_positions, width), unless a docstring says otherwise

_N_LAYERS, _N_HEADS, _WIDTH = 12, 12, 768
_N_TOKENS = 64
_SIDE, _PATCH = 224, 16  # in pixels
_GELU_SLOPE = -2 * math.sqrt(2 / math.pi)
_NO_PUNCTUATION = str.maketrans("▁", " ", string.punctuation)  # "▁" is sentencepiece's own space


class Siglip:
    """The model in a folder that holds model.safetensors and spiece.model."""

    def __init__(self, folder: Path) -> None:
        self._weights = map_safetensors(folder / "model.safetensors")
        self._pieces = SentencePieceProcessor(model_proto=(folder / "spiece.model").read_bytes())

    def tokens(self, text: str) -> list[int]:
        """Return the ids of a text's first 63 pieces, padded to 64 with the end mark as in training."""
        ids = self._all_tokens(text)[: _N_TOKENS - 1]
        return ids + [self._pieces.eos_id()] * (_N_TOKENS - len(ids))

    def fits(self, text: str) -> bool:
        """Return whether all of a text is read."""
        return len(self._all_tokens(text)) < _N_TOKENS

    def _all_tokens(self, text: str) -> list[int]:
        return self._pieces.encode(" ".join(text.lower().translate(_NO_PUNCTUATION).split()))

    def text_vectors(self, texts: Sequence[str]) -> Rows:
        """Return (n_texts, 768): what the last position holds after it has attended to the others."""
        ids = np.array([self.tokens(text) for text in texts])
        rows = self._weights["text_model.embeddings.token_embedding.weight"][ids]
        last = self._transformer("text_model", rows, wanted=slice(-1, None))
        return self._linear("text_model.head", self._norm("text_model.final_layer_norm", last))[:, 0]

    def picture_vectors(self, pictures: Sequence[Image.Image]) -> Rows:
        """Return (n_pictures, 768): what a learned query, the probe, gathers from the patches."""
        rows = np.stack([patches(picture) for picture in pictures])
        rows = self._linear("vision_model.embeddings.patch_embedding", rows)
        rows = self._norm("vision_model.post_layernorm", self._transformer("vision_model", rows))
        head = "vision_model.head"
        weights = np.split(self._weights[f"{head}.attention.in_proj_weight"], 3)
        biases = np.split(self._weights[f"{head}.attention.in_proj_bias"], 3)
        mixed = attend(*map(linear, (self._weights[f"{head}.probe"], rows, rows), weights, biases))
        pooled = self._linear(f"{head}.attention.out_proj", mixed)
        return (pooled + self._mlp(f"{head}.mlp", self._norm(f"{head}.layernorm", pooled)))[:, 0]

    def _transformer(self, tower: str, rows: Rows, wanted: slice = slice(None)) -> Rows:
        """Return the `wanted` positions after all layers. The last layer works out no others."""
        rows = rows + self._weights[f"{tower}.embeddings.position_embedding.weight"]
        for number in range(_N_LAYERS):
            layer = f"{tower}.encoder.layers.{number}"
            asking = wanted if number == _N_LAYERS - 1 else slice(None)
            normed = self._norm(f"{layer}.layer_norm1", rows)
            mixed = attend(
                self._linear(f"{layer}.self_attn.q_proj", normed[:, asking]),
                self._linear(f"{layer}.self_attn.k_proj", normed),
                self._linear(f"{layer}.self_attn.v_proj", normed),
            )
            rows = rows[:, asking]
            rows += self._linear(f"{layer}.self_attn.out_proj", mixed)
            rows += self._mlp(f"{layer}.mlp", self._norm(f"{layer}.layer_norm2", rows))
        return rows

    def _mlp(self, name: str, rows: Rows) -> Rows:
        return self._linear(f"{name}.fc2", gelu(self._linear(f"{name}.fc1", rows)))

    def _linear(self, name: str, rows: Rows) -> Rows:
        return linear(rows, self._weights[f"{name}.weight"], self._weights[f"{name}.bias"])

    def _norm(self, name: str, rows: Rows) -> Rows:
        return layer_norm(rows, self._weights[f"{name}.weight"], self._weights[f"{name}.bias"])


def map_safetensors(path: Path) -> dict[str, Rows]:
    """Return a file's float32 arrays, read-only. It holds a header's length, the JSON header, then data."""
    file = np.asarray(np.memmap(path, np.uint8, mode="r"))
    start = 8 + int.from_bytes(file[:8].tobytes(), "little")
    return {
        name: file[start:][slice(*entry["data_offsets"])].view("<f4").reshape(entry["shape"])
        for name, entry in json.loads(file[8:start].tobytes()).items()
        if entry.get("dtype") == "F32"
    }


def patches(picture: Image.Image) -> Rows:
    """Return (196, 768): the picture squeezed to a square and cut up, with values from -1 to 1."""
    square = picture.convert("RGB").resize((_SIDE, _SIDE), Image.Resampling.BICUBIC)
    pixels, n = np.asarray(square, np.float32) / np.float32(127.5) - 1, _SIDE // _PATCH
    # Each patch as (colour, y, x), which is the order of the convolution's weights.
    return pixels.reshape(n, _PATCH, n, _PATCH, 3).transpose(0, 2, 4, 1, 3).reshape(n * n, -1)


def linear(rows: Rows, weight: Rows, bias: Rows) -> Rows:
    """Return rows W' + b, as one product for the whole batch."""
    out = rows.reshape(-1, rows.shape[-1]) @ weight.reshape(len(weight), -1).T
    out += bias
    return out.reshape(*rows.shape[:-1], -1)


def layer_norm(rows: Rows, weight: Rows, bias: Rows) -> Rows:
    """Return each row with mean 0 and variance 1, then scaled and shifted."""
    out = rows - rows.mean(axis=-1, keepdims=True)
    out /= np.sqrt(np.vecdot(out, out) / _WIDTH + 1e-6)[..., None]
    out *= weight
    out += bias
    return out


def gelu(x: Rows) -> Rows:
    """Return x (1 + tanh u) / 2, where u = sqrt(2 / pi) (x + 0.044715 x^3).

    That equals x / (1 + exp(-2u)), which takes half the time when it is worked out in one array.
    """
    out = x * x
    out *= _GELU_SLOPE * 0.044715
    out += _GELU_SLOPE
    out *= x
    with np.errstate(over="ignore"):  # far below zero, x / inf is the right answer
        np.exp(out, out=out)
    out += 1
    return np.divide(x, out, out=out)


def attend(queries: Rows, keys: Rows, values: Rows) -> Rows:
    """Return softmax(Q K' / sqrt(d)) V for each head, side by side."""
    q, k, v = (x.reshape(*x.shape[:2], _N_HEADS, -1).swapaxes(1, 2) for x in (queries, keys, values))
    scores = (q * q.shape[-1] ** -0.5) @ k.swapaxes(2, 3)
    scores -= scores.max(axis=-1, keepdims=True)
    np.exp(scores, out=scores)
    mixed = scores @ v
    mixed /= scores.sum(axis=-1, keepdims=True)  # after the product, where there is less to divide
    return mixed.swapaxes(1, 2).reshape(len(mixed), -1, _WIDTH)
