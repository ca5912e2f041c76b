"""Collections: reading sources, the stored format, and search.

The commands and the app use only the names here, and `named`, which finds a collection by its name.
"""

from crossbits.collection.collection import Collection
from crossbits.collection.copies import Copy
from crossbits.collection.exports import export_codes, export_features, to_csv
from crossbits.collection.hits import HIT_FIELDS, Hit, hit_records
from crossbits.collection.influence import GRID, Influence
from crossbits.collection.inspection import InspectableCollection
from crossbits.collection.items import PICTURES, TEXTS, Item
from crossbits.collection.pairs import Paired, paired_features
from crossbits.collection.query import Described, Query, Term, describe
from crossbits.collection.repair import check_collection
from crossbits.collection.report import Report
from crossbits.collection.sample import SAMPLE_ENCODERS
from crossbits.collection.search import SIDES, Answer
from crossbits.collection.storage.model_file import load_model, model_bytes, save_model
from crossbits.collection.storage.store import is_collection, stamp
from crossbits.collection.sync import SyncReport
from crossbits.collection.training import DEFAULT_BITS
from crossbits.sources.columns import UnclearColumns
from crossbits.sources.opening import Uploads
from crossbits.sources.vectors import read_vectors

__all__ = [
    "DEFAULT_BITS",
    "GRID",
    "HIT_FIELDS",
    "PICTURES",
    "SAMPLE_ENCODERS",
    "SIDES",
    "TEXTS",
    "Answer",
    "Collection",
    "Copy",
    "Described",
    "Hit",
    "Influence",
    "InspectableCollection",
    "Item",
    "Paired",
    "Query",
    "Report",
    "SyncReport",
    "Term",
    "UnclearColumns",
    "Uploads",
    "check_collection",
    "describe",
    "export_codes",
    "export_features",
    "hit_records",
    "is_collection",
    "load_model",
    "model_bytes",
    "paired_features",
    "read_vectors",
    "save_model",
    "stamp",
    "to_csv",
]
