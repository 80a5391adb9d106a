"""A trained bundle that another network learns from."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import nn

from engine.bundle import Bundle
from engine.errors import DataError
from engine.preprocessing.inputs import Preprocessing
from train.export import check_trainable, rebuild_network


@dataclass(frozen=True)
class Teacher:
    network: nn.Module
    preprocessing: Preprocessing
    columns: list[int]  # of its logits, in the order of the pupil's classes

    @classmethod
    def of(cls, bundle: Bundle, labels: Sequence[str]) -> "Teacher":
        check_trainable(bundle)
        if lacking := [label for label in labels if label not in bundle.labels]:
            raise DataError(f"the teacher has no class called {', '.join(lacking)}; train it on the same classes")
        columns = [bundle.labels.index(label) for label in labels]
        return cls(rebuild_network(bundle.classifier), bundle.classifier.preprocessing, columns)
