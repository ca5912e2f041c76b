"""Collections: reading sources, the stored format, and search.

The commands and the app use only the names here, and `named`, which finds a collection by its name.
"""

from crossbits.collection.change.building import zip_bytes
from crossbits.collection.change.repair import check_collection
from crossbits.collection.change.sync import SyncReport
from crossbits.collection.change.training import DEFAULT_BITS, n_training_rows, new_model, train
from crossbits.collection.collection import Collection
from crossbits.collection.duplicates.copies import Copy, duplicate_groups
from crossbits.collection.exports import export_codes, export_features, to_csv
from crossbits.collection.ingest.report import Report
from crossbits.collection.inspection import InspectableCollection
from crossbits.collection.model.history import Gone
from crossbits.collection.model.items import PICTURES, SIDES, TEXTS, Corpus, HashedCorpus, Item, Tagging
from crossbits.collection.pairs import Paired, paired_features
from crossbits.collection.sample import SAMPLE_ENCODERS, load_sample_under_shipped_model
from crossbits.collection.search.filters import leads_outside, subfolders
from crossbits.collection.search.hits import HIT_FIELDS, Hit, Hits, hit_records
from crossbits.collection.search.influence import GRID, Influence, influences
from crossbits.collection.search.novelty import Likeness
from crossbits.collection.search.query import Described, Query, Term, describe, new_words_advice, read_query
from crossbits.collection.search.request import Request
from crossbits.collection.search.steps import Answer, answer
from crossbits.collection.storage.columns import LazyList
from crossbits.collection.storage.model_file import load_model, model_bytes, save_model
from crossbits.collection.storage.store import close_all, is_collection, stamp
from crossbits.sources.columns import UnclearColumns
from crossbits.sources.opening import Uploads
from crossbits.sources.vectors import read_vectors
