"""The number formats that a network can run in, and the back ends that run it."""

from enum import Enum
from typing import NoReturn


class Named(str, Enum):
    def __str__(self) -> str:
        return str(self.value)

    @classmethod
    def _missing_(cls, value: object) -> NoReturn:
        raise ValueError(f"no {cls.__name__.lower()} is called {value!r}; choose from {', '.join(cls)}")


class Precision(Named):
    FP32 = "fp32"
    FP16 = "fp16"
    INT8 = "int8"


class Backend(Named):
    AUTO = "auto"
    CPU = "cpu"
    TENSORRT = "tensorrt"
