from . import named as named
from .change.building import NeedsDownload as NeedsDownload
from .change.repair import check_collection as check_collection
from .change.training import DEFAULT_BITS as DEFAULT_BITS
from .collection import Collection as Collection
from .duplicates.copies import Copy as Copy, DuplicateSearch as DuplicateSearch
from .exports import export_codes as export_codes, export_features as export_features
from .ingest.selection import Report as Report
from .model.items import PICTURES as PICTURES, SIDES as SIDES, TEXTS as TEXTS, Item as Item
from .opening import close_all as close_all
from .pairs import PairedFeatures as PairedFeatures, paired_features as paired_features
from .places import is_collection as is_collection, stamp as stamp
from .sample import SAMPLE_ENCODERS as SAMPLE_ENCODERS
from .search.hits import Hit as Hit, Hits as Hits
from .search.influence import Influence as Influence
from .search.query import NoKnownWord as NoKnownWord, Query as Query, Term as Term
from .store.packing import load_model as load_model, model_bytes as model_bytes, save_model as save_model
