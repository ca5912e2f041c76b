"""Cut away a plain margin, such as a screenshot's, which would shrink the subject at the working size."""

import numpy as np
from PIL import Image

_FAINTEST = 24  # of 255; less is taken for the noise of compression
_SUBJECT_SHARE = 0.9  # of the side of the square that a cut-out subject is centred in
_LEAST_SHARE = 0.8  # a subject that fills less of either side has a wide margin
_LEAST_SIDE = 16


def without_margin(picture: Image.Image) -> Image.Image:
    """Return a photo without its margin, or a cut-out subject with only a narrow one."""
    # Twice, for a subject on white that has itself been pasted onto another colour.
    return _trimmed(_trimmed(picture))


def _trimmed(picture: Image.Image) -> Image.Image:
    pixels = np.asarray(picture, np.int16)
    corners = pixels[[0, 0, -1, -1], [0, -1, 0, -1]]
    if np.ptp(corners, axis=0).max() >= _FAINTEST:
        return picture
    colour = np.median(corners, axis=0).astype(np.int16)
    differs = np.abs(pixels - colour).max(axis=2) >= _FAINTEST
    rows, columns = np.flatnonzero(differs.any(axis=1)), np.flatnonzero(differs.any(axis=0))
    if min(len(rows), len(columns)) < _LEAST_SIDE:
        return picture
    # Pillow's own crop would apply the host program's limit on pixels.
    subject = Image.fromarray(np.asarray(picture)[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1])
    shares = subject.width / picture.width, subject.height / picture.height
    # A little inside its edge, which compression blurs.
    inside = differs[rows[0] + 2 : rows[-1] - 1, columns[0] + 2 : columns[-1] - 1]
    is_rectangle = (
        np.mean([edge.mean() for edge in (inside[0], inside[-1], inside.T[0], inside.T[-1])]) > 0.75
    )
    if is_rectangle:
        return subject if min(shares) < _LEAST_SHARE else picture
    if max(shares) >= _LEAST_SHARE:
        return picture
    side = round(max(subject.size) / _SUBJECT_SHARE)
    square = Image.new("RGB", (side, side), tuple(colour.tolist()))
    square.paste(subject, ((side - subject.width) // 2, (side - subject.height) // 2))
    return square
