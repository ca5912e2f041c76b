"""The methods that the papers compare with, three later ones, and two floors. See docs/methods.md."""

from crossbits.hashing.baselines.batch import BATCH
from crossbits.hashing.baselines.cbh import CBH
from crossbits.hashing.baselines.cca import CCAITQ
from crossbits.hashing.baselines.chmis import CHMIS
from crossbits.hashing.baselines.cmssh import CMSSH
from crossbits.hashing.baselines.crh import CRH
from crossbits.hashing.baselines.cvh import CVH
from crossbits.hashing.baselines.dlfh import DLFH
from crossbits.hashing.baselines.imh import IMH
from crossbits.hashing.baselines.kshcv import KSHCV
from crossbits.hashing.baselines.mlbe import MLBE
from crossbits.hashing.baselines.mvsh import MVSH
from crossbits.hashing.baselines.qch import QCH
from crossbits.hashing.baselines.random_codes import RandomCodes
from crossbits.hashing.baselines.scm import SCM
from crossbits.hashing.baselines.scratch import SCRATCH
from crossbits.hashing.baselines.smh import SMH

__all__ = [
    "BATCH",
    "CBH",
    "CCAITQ",
    "CHMIS",
    "CMSSH",
    "CRH",
    "CVH",
    "DLFH",
    "IMH",
    "KSHCV",
    "MLBE",
    "MVSH",
    "QCH",
    "SCM",
    "SCRATCH",
    "SMH",
    "RandomCodes",
]
