"""From the user's choice of encoder and settings to an encoder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from crossbits.features.encoder import Encoder
from crossbits.features.registry import ENCODERS
from crossbits.sources.rows import Reading
from crossbits.sources.vectors import VECTOR_SUFFIXES
from crossbits.utils.validation import check_choice


def choose_encoder(name: str | None, settings: Mapping[str, Any], source: Path, reading: Reading) -> Encoder:
    """Return the named encoder; unnamed, the one that the settings or the source call for."""
    files = source.iterdir() if reading.uploaded else [source]
    brings_vectors = any(file.suffix.lower() in VECTOR_SUFFIXES for file in files)
    brings_vectors |= bool(reading.image_vectors or reading.text_vectors)
    return encoder_named(name, settings, brings_vectors=brings_vectors)


def encoder_named(name: str | None, settings: Mapping[str, Any], *, brings_vectors: bool = False) -> Encoder:
    """Return an encoder that has learned nothing yet."""
    with_a_setting = (kind.name for kind in ENCODERS.values() if settings.keys() & set(kind.setting_names))
    name = name or next(with_a_setting, "vectors" if brings_vectors else "classic")
    check_choice("encoder", name, tuple(ENCODERS))
    kind = ENCODERS[name]
    if unknown := sorted(settings.keys() - set(kind.setting_names)):
        raise ValueError(
            f"The {name} encoder has no setting {unknown[0]!r}; it has: "
            f"{', '.join(kind.setting_names) or 'none'}."
        )
    if brings_vectors and kind.has_vocabularies:
        raise ValueError(
            f"The {name} encoder makes its own features; choose the encoder 'vectors' to use yours."
        )
    return kind.from_settings(settings)
