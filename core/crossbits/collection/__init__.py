"""Collections: reading sources, the stored format, and search.

The commands and the app use only the names here, and `named`, which finds a collection by its name.
"""

from crossbits.collection.change.repair import check_collection
from crossbits.collection.change.sync import SyncReport
from crossbits.collection.change.training import DEFAULT_BITS
from crossbits.collection.collection import Collection
from crossbits.collection.duplicates.copies import Copy
from crossbits.collection.exports import export_codes, export_features, to_csv
from crossbits.collection.ingest.report import Report
from crossbits.collection.inspection import InspectableCollection
from crossbits.collection.model.items import PICTURES, TEXTS, Item
from crossbits.collection.pairs import Paired, paired_features
from crossbits.collection.sample import SAMPLE_ENCODERS
from crossbits.collection.search.hits import HIT_FIELDS, Hit, hit_records
from crossbits.collection.search.influence import GRID, Influence
from crossbits.collection.search.query import Described, Query, Term, describe
from crossbits.collection.search.steps import SIDES, Answer
from crossbits.collection.storage.model_file import load_model, model_bytes, save_model
from crossbits.collection.storage.store import is_collection, stamp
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
