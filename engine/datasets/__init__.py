"""Labelled photos as people bring them: class folders, a table, or YOLO boxes."""

from engine.datasets.samples import Dataset, LeafBox, Sample
from engine.datasets.sources import list_sources, read_dataset, read_unsplit

__all__ = ["Dataset", "LeafBox", "Sample", "list_sources", "read_dataset", "read_unsplit"]
