"""The methods that the papers compare with, and two floors. docs/baselines.md describes them."""

from crossbits.hashing.baselines.cca import CCAITQ
from crossbits.hashing.baselines.cmssh import CMSSH
from crossbits.hashing.baselines.cvh import CVH
from crossbits.hashing.baselines.imh import IMH
from crossbits.hashing.baselines.random_codes import RandomCodes
from crossbits.hashing.baselines.scm import SCM

__all__ = ["CCAITQ", "CMSSH", "CVH", "IMH", "SCM", "RandomCodes"]
