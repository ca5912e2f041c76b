"""The methods that the papers compare with, three later ones, and two floors. See docs/methods.md."""

from crossbits.hashing.baselines.batch import BATCH as BATCH
from crossbits.hashing.baselines.cbh import CBH as CBH
from crossbits.hashing.baselines.cca import CCAITQ as CCAITQ
from crossbits.hashing.baselines.chmis import CHMIS as CHMIS
from crossbits.hashing.baselines.cmssh import CMSSH as CMSSH
from crossbits.hashing.baselines.crh import CRH as CRH
from crossbits.hashing.baselines.cvh import CVH as CVH
from crossbits.hashing.baselines.dlfh import DLFH as DLFH
from crossbits.hashing.baselines.imh import IMH as IMH
from crossbits.hashing.baselines.kshcv import KSHCV as KSHCV
from crossbits.hashing.baselines.mlbe import MLBE as MLBE
from crossbits.hashing.baselines.mvsh import MVSH as MVSH
from crossbits.hashing.baselines.qch import QCH as QCH
from crossbits.hashing.baselines.random_codes import RandomCodes as RandomCodes
from crossbits.hashing.baselines.scm import SCM as SCM
from crossbits.hashing.baselines.scratch import SCRATCH as SCRATCH
from crossbits.hashing.baselines.smh import SMH as SMH

__all__ = [name for name in dir() if name[0].isupper()]
