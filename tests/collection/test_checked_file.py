"""Rows read from the disk, and from a busy file that is then held."""

import numpy as np
import pytest

from crossbits.collection.storage import checked_file
from crossbits.collection.storage.checked_file import CheckedFile, Damaged, Extent
from crossbits.utils.arrays import widened

ROWS = np.random.default_rng(0).integers(256, size=(400, 1536), dtype=np.uint8)


@pytest.fixture
def opened(tmp_path, monkeypatch):
    monkeypatch.setattr(checked_file, "MOST_HELD_BYTES", 0)
    extent = checked_file.append(tmp_path, Extent.empty("rows"), ROWS.tobytes())
    return CheckedFile(extent, (tmp_path / "rows").open("rb"), "test")


def damage_row_100(folder):
    with (folder / "rows").open("r+b") as file:
        file.seek(100 * 1536 + 1000)
        file.write(b"wrong")


def test_a_busy_file_gives_the_same_rows_from_memory(opened, tmp_path):
    for numbers in np.random.default_rng(1).integers(len(ROWS), size=(8, 6)):
        assert np.array_equal(opened.rows(numbers, 1536), ROWS[numbers])
    damage_row_100(tmp_path)
    assert np.array_equal(opened.rows(np.array([100, 3, 100]), 1536), ROWS[[100, 3, 100]])
    with pytest.raises(Damaged, match="does not fit"):
        opened.rows(np.array([400]), 1536)


def test_a_damaged_file_is_never_held_and_its_other_rows_can_be_read(opened, tmp_path):
    damage_row_100(tmp_path)
    for _ in range(3):
        assert np.array_equal(opened.rows(np.arange(200, 400, 2), 1536), ROWS[200::2])
        with pytest.raises(Damaged, match="checksum"):
            opened.rows(np.array([100]), 1536)


def test_every_finite_stored_value_is_widened_as_numpy_does():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    halves = halves[np.isfinite(halves)]
    assert widened(halves).tobytes() == halves.astype(np.float32).tobytes()
