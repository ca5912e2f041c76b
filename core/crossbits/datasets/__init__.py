"""Public data by name, fetched once into the user's data folder."""

from crossbits.datasets.coco import fetch_coco
from crossbits.datasets.wiki import fetch_wiki

__all__ = ["fetch_coco", "fetch_wiki"]
