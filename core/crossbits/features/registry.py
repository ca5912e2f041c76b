"""Encoders by name."""

from crossbits.features.classic import ClassicEncoder
from crossbits.features.encoder import Encoder
from crossbits.features.own_vectors import OwnVectors
from crossbits.features.plain import PlainEncoder
from crossbits.features.pretrained import PretrainedEncoder

_CLASSES: tuple[type[Encoder], ...] = (ClassicEncoder, PlainEncoder, PretrainedEncoder, OwnVectors)
ENCODERS = {encoder.name: encoder for encoder in _CLASSES}
