"""SigLIP's two towers in NumPy (Zhai et al., 2023), for google/siglip-base-patch16-224.

A text becomes 64 tokens, and a picture 196 patches. Each is a row of 768 values, and each tower passes its
rows through 12 transformer layers before it pools them into one. The weights are mapped from the published
file, so a typed query reads only the text tower. Nothing changes after loading, so threads can share a model.
"""

import json
import math
import string
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Activations = NDArray[np.float32]  # (n_inputs, n_positions, width), unless a docstring says otherwise

_N_LAYERS, _N_HEADS, _WIDTH = 12, 12, 768
_N_TOKENS = 64
_HEAD = "vision_model.head"
_SIDE, _PATCH = 224, 16  # in pixels
_GELU_SLOPE = -2 * math.sqrt(2 / math.pi)
_NO_PUNCTUATION = str.maketrans("▁", " ", string.punctuation)  # "▁" is sentencepiece's own space


class Siglip:
    """The model in a folder that holds model.safetensors and spiece.model."""

    picture_batch, text_batch = 2, 8  # larger batches gain little, and take memory

    def __init__(self, folder: Path) -> None:
        from sentencepiece import SentencePieceProcessor

        self._weights = _map_safetensors(folder / "model.safetensors")
        self._tokenizer = SentencePieceProcessor(model_proto=(folder / "spiece.model").read_bytes())
        for kind in ("weight", "bias"):  # the head stacks the three projections that a layer keeps apart
            parts = zip("qkv", np.split(self._weights[f"{_HEAD}.attention.in_proj_{kind}"], 3), strict=True)
            self._weights |= {f"{_HEAD}.attention.{letter}_proj.{kind}": part for letter, part in parts}

    def vectors(self, batch: list[Any], *, pictures: bool) -> Activations:
        """Return (n_inputs, 768)."""
        return self._picture_vectors(batch) if pictures else self._text_vectors(batch)

    def fits(self, text: str) -> bool:
        """Return whether all of a text is read."""
        return len(self._all_tokens(text)) < _N_TOKENS

    def tokens(self, text: str) -> list[int]:
        """Return the ids of a text's first 63 tokens, padded to 64 with the end mark as in training."""
        ids = self._all_tokens(text)[: _N_TOKENS - 1]
        return ids + [self._tokenizer.eos_id()] * (_N_TOKENS - len(ids))

    def _all_tokens(self, text: str) -> list[int]:
        return self._tokenizer.encode(" ".join(text.lower().translate(_NO_PUNCTUATION).split()))

    def _text_vectors(self, texts: list[str]) -> Activations:
        """A text's vector is its last position, after that has attended to the others."""
        ids = np.array([self.tokens(text) for text in texts])
        rows = self._weights["text_model.embeddings.token_embedding.weight"][ids]
        last = self._transformer("text_model", rows, wanted=slice(-1, None))
        return self._linear("text_model.head", self._norm("text_model.final_layer_norm", last))[:, 0]

    def _picture_vectors(self, pictures: list[Image.Image]) -> Activations:
        """A picture's vector is what a learned query, the probe, gathers from the patches."""
        rows = self._linear("vision_model.embeddings.patch_embedding", np.stack([*map(_patches, pictures)]))
        rows = self._norm("vision_model.post_layernorm", self._transformer("vision_model", rows))
        pooled = self._attention(f"{_HEAD}.attention", self._weights[f"{_HEAD}.probe"], rows)
        return (pooled + self._mlp(f"{_HEAD}.mlp", self._norm(f"{_HEAD}.layernorm", pooled)))[:, 0]

    def _transformer(self, tower: str, rows: Activations, wanted: slice = slice(None)) -> Activations:
        """Return the `wanted` positions after all layers. The last layer computes no others."""
        rows = rows + self._weights[f"{tower}.embeddings.position_embedding.weight"]
        for number in range(_N_LAYERS):
            layer = f"{tower}.encoder.layers.{number}"
            outputs = wanted if number == _N_LAYERS - 1 else slice(None)
            normed = self._norm(f"{layer}.layer_norm1", rows)
            rows = rows[:, outputs] + self._attention(f"{layer}.self_attn", normed[:, outputs], normed)
            rows += self._mlp(f"{layer}.mlp", self._norm(f"{layer}.layer_norm2", rows))
        return rows

    def _attention(self, name: str, queries: Activations, rows: Activations) -> Activations:
        """Return softmax(Q K' / sqrt(d)) V for each head, side by side, through the output projection."""
        q, k, v = (
            self._linear(f"{name}.{letter}_proj", x).reshape(*x.shape[:2], _N_HEADS, -1).swapaxes(1, 2)
            for letter, x in (("q", queries), ("k", rows), ("v", rows))
        )
        scores = (q * q.shape[-1] ** -0.5) @ k.swapaxes(2, 3)
        scores -= scores.max(axis=-1, keepdims=True)
        np.exp(scores, out=scores)
        mixed = scores @ v
        mixed /= scores.sum(axis=-1, keepdims=True)  # after the product, where there is less to divide
        return self._linear(f"{name}.out_proj", mixed.swapaxes(1, 2).reshape(len(mixed), -1, _WIDTH))

    def _mlp(self, name: str, rows: Activations) -> Activations:
        return self._linear(f"{name}.fc2", gelu(self._linear(f"{name}.fc1", rows)))

    def _linear(self, name: str, rows: Activations) -> Activations:
        """Return rows W' + b, as one product for the whole batch."""
        weight = self._weights[f"{name}.weight"]
        out = rows.reshape(-1, rows.shape[-1]) @ weight.reshape(len(weight), -1).T
        out += self._weights[f"{name}.bias"]
        return out.reshape(*rows.shape[:-1], -1)

    def _norm(self, name: str, rows: Activations) -> Activations:
        """Return each row with mean 0 and variance 1, then scaled and shifted."""
        out = rows - rows.mean(axis=-1, keepdims=True)
        out /= np.sqrt(np.vecdot(out, out) / _WIDTH + 1e-6)[..., None]
        out *= self._weights[f"{name}.weight"]
        out += self._weights[f"{name}.bias"]
        return out


def _map_safetensors(path: Path) -> dict[str, Activations]:
    """Return a file's float32 arrays, read-only. It holds a header's length, the JSON header, then data."""
    file = np.asarray(np.memmap(path, np.uint8, mode="r"))
    start = 8 + int.from_bytes(file[:8].tobytes(), "little")
    return {
        name: file[start:][slice(*entry["data_offsets"])].view("<f4").reshape(entry["shape"])
        for name, entry in json.loads(file[8:start].tobytes()).items()
        if entry.get("dtype") == "F32"
    }


def _patches(picture: Image.Image) -> Activations:
    """Return (196, 768): the picture squeezed to a square and cut up, with values from -1 to 1."""
    square = picture.convert("RGB").resize((_SIDE, _SIDE), Image.Resampling.BICUBIC)
    pixels, n = np.asarray(square, np.float32) / np.float32(127.5) - 1, _SIDE // _PATCH
    # Each patch as (colour, y, x), which is the order of the convolution's weights.
    return pixels.reshape(n, _PATCH, n, _PATCH, 3).transpose(0, 2, 4, 1, 3).reshape(n * n, -1)


def gelu(x: Activations) -> Activations:
    """Return x (1 + tanh u) / 2, where u = sqrt(2 / pi) (x + 0.044715 x^3).

    That equals x / (1 + exp(-2u)), which takes half the time when it is computed in place.
    """
    out = x * x
    out *= _GELU_SLOPE * 0.044715
    out += _GELU_SLOPE
    out *= x
    with np.errstate(over="ignore"):  # far below zero, x / inf is the right answer
        np.exp(out, out=out)
    out += 1
    return np.divide(x, out, out=out)
