"""From the user's choice of encoder and settings to an encoder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from crossbits.collection.ingest.sources.opening import Reading
from crossbits.collection.ingest.sources.vectors import VECTOR_SUFFIXES
from crossbits.features.classic import ClassicEncoder
from crossbits.features.encoder import Encoder
from crossbits.features.fixed import OwnVectors
from crossbits.features.pretrained import DEFAULT_MODEL, PretrainedEncoder
from crossbits.features.topics import TopicSettings
from crossbits.features.visual_words import SiftSettings
from crossbits.utils.validation import check_choice

_SETTINGS = {
    "classic": ("sampling", "visual_words", "colour", "topics", "lsi"),
    "siglip": ("model",),
    "vectors": (),
}


def choose_encoder(name: str | None, settings: Mapping[str, Any], source: Path, reading: Reading) -> Encoder:
    """Return the named encoder; unnamed, the one that the source and the settings call for."""
    files = source.iterdir() if reading.uploaded else [source]
    brings_vectors = any(file.suffix.lower() in VECTOR_SUFFIXES for file in files)
    brings_vectors |= bool(reading.image_vectors or reading.text_vectors)
    name = name or ("siglip" if "model" in settings else "vectors" if brings_vectors else "classic")
    check_choice("encoder", name, tuple(_SETTINGS))
    if unknown := sorted(set(settings) - set(_SETTINGS[name])):
        raise ValueError(
            f"The {name} encoder has no setting {unknown[0]!r}; it has: "
            f"{', '.join(_SETTINGS[name]) or 'none'}."
        )
    if name == "vectors":
        return OwnVectors()
    if name == "siglip":
        model = str(settings.get("model", DEFAULT_MODEL))
        return PretrainedEncoder(str(Path(model).resolve()) if Path(model).is_dir() else model)
    if brings_vectors:
        raise ValueError(
            "The classic encoder makes its own features; choose the encoder 'vectors' to use yours."
        )
    sift, topics = SiftSettings(), TopicSettings()
    return ClassicEncoder(
        SiftSettings(
            settings.get("sampling", sift.sampling),
            settings.get("visual_words", sift.n_words),
            sift.colour_weight if settings.get("colour", True) else 0.0,
        ),
        TopicSettings(settings.get("topics", topics.n_topics), settings.get("lsi", topics.n_lsi)),
    )
