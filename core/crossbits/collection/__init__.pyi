from .change.building import NeedsDownload as NeedsDownload, zip_bytes as zip_bytes
from .change.repair import check_collection as check_collection
from .change.training import (
    DEFAULT_BITS as DEFAULT_BITS,
    n_training_rows as n_training_rows,
    new_model as new_model,
    train as train,
)
from .collection import Collection as Collection
from .duplicates.copies import Copy as Copy, DuplicateSearch as DuplicateSearch
from .exports import export_codes as export_codes, export_features as export_features, to_csv as to_csv
from .ingest.selection import Report as Report
from .model.history import RememberedSource as RememberedSource
from .model.items import (
    PICTURES as PICTURES,
    SIDES as SIDES,
    TEXTS as TEXTS,
    Corpus as Corpus,
    HashedCorpus as HashedCorpus,
    Item as Item,
)
from .model.pathless import without_paths as without_paths
from .opening import close_all as close_all
from .pairs import Paired as Paired, paired_features as paired_features
from .places import is_collection as is_collection, stamp as stamp
from .sample import (
    SAMPLE_ENCODERS as SAMPLE_ENCODERS,
    load_sample_under_shipped_model as load_sample_under_shipped_model,
)
from .search.hits import HIT_FIELDS as HIT_FIELDS, Hit as Hit, Hits as Hits, hit_records as hit_records
from .search.influence import GRID as GRID, Influence as Influence, influences as influences
from .search.query import (
    Described as Described,
    NoKnownWord as NoKnownWord,
    Query as Query,
    Term as Term,
    describe as describe,
    read_query as read_query,
)
from .search.request import Request as Request, subfolders as subfolders
from .search.steps import Answer as Answer, answer as answer
from .store.packing import load_model as load_model, model_bytes as model_bytes, save_model as save_model
