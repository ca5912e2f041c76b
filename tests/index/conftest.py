import pytest

from crossbits.index import HammingIndex, hamming


@pytest.fixture(scope="module", params=["numpy", "compiled"])
def make_index(request):
    """Build indexes that use the named scan, and split into parts and sample, however small they are."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(HammingIndex, "_most_plain_bytes", 1 << 40 if request.param == "numpy" else 0)
        patch.setattr(HammingIndex, "_most_plain_pairs", 1 << 40)
        patch.setattr(hamming.Scan, "is_kernel_due", False)
        patch.setattr(hamming, "_LEAST_BYTES_PER_THREAD", 2_000)
        patch.setattr(hamming, "_SAMPLED_FROM_K", 40)
        patch.setattr(hamming, "_EXPECTED_WITHIN", 40)
        patch.setattr(hamming, "_ROWS_AT_ONCE", 700)
        yield lambda codes, **options: HammingIndex(codes, n_threads=3, **options)
