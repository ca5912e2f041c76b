"""Which method suits SigLIP's features, on Flickr8k's training pairs alone. The first 500 are held out."""

import tempfile
from pathlib import Path

from benchmarks.common import report
from benchmarks.search.encoders import ORDERS, K, in_each_order, siglip_collection
from crossbits import UCMFH
from harness.flickr import siglip_splits

BITS, N_HELD = 128, 500
METHODS = ("cca", "plmh", "ucmfh", "cmfh", "cvh", "imh", "cmssh", "random")
OTHER_LENGTHS = (32, 64, 256)


def main() -> None:
    photos, captions = siglip_splits()[0]
    with tempfile.TemporaryDirectory() as folder:
        trained = siglip_collection(Path(folder, "trained"), photos[N_HELD:], captions[N_HELD:])
        held = siglip_collection(Path(folder, "held"), photos[:N_HELD])
        models = {}
        for method, bits in [*((name, BITS) for name in METHODS), *(("cca", n) for n in OTHER_LENGTHS)]:
            trained.retrain(method=method, bits=bits)
            models[trained.model.title + f", {bits} bits" * (bits != BITS)] = trained.model
        for preset in ("ours", "paper"):
            model = UCMFH.preset(preset, n_bits=BITS, random_state=0)
            models[f"UCMFH, the preset `{preset}`"] = trained.with_model(model).model
        rows = [
            [title, *in_each_order(held.with_model(model), captions[:N_HELD])]
            for title, model in models.items()
        ]
    chance = f"chance is {1 / N_HELD:g} / {K / N_HELD:g}"
    report(f"Recall@1 / @{K} among {N_HELD} held-out photos; {chance}", ["Method", *ORDERS], rows)


if __name__ == "__main__":
    main()
