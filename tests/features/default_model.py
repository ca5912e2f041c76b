"""The default SigLIP model, which the tests download only where the extra shows that it is wanted."""

from importlib.util import find_spec

from crossbits.features.pretrained import PretrainedEncoder
from crossbits.utils.messages import silent
from tests.optional import needs


def default_encoder():
    encoder = PretrainedEncoder()
    needs(encoder.is_fetched() or find_spec("transformers"), "SigLIP's download, or crossbits[siglip]")
    encoder.fetch(silent)
    return encoder
