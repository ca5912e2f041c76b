from .collection import (
    Collection as Collection,
    Hit as Hit,
    Term as Term,
    load_model as load_model,
    save_model as save_model,
)
from .evaluation.contract import check_hasher as check_hasher
from .hashing.base import Hasher as Hasher
from .hashing.cmfh.kcmfh import KCMFH as KCMFH
from .hashing.cmfh.scmfh import SCMFH as SCMFH
from .hashing.cmfh.ucmfh import CMFH as CMFH, UCMFH as UCMFH
from .hashing.plmh.model import PLMH as PLMH
from .index import HammingIndex as HammingIndex
