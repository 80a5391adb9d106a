"""Prints each way in which our use of TensorRT departs from the real bindings. Runs in a process for each version."""

import ast
import enum
import inspect
import re
import sys
import threading
from functools import reduce
from pathlib import Path

import tensorrt_bindings as real

import engine

# How pybind11's versions spell what our annotations name.
SPELLINGS = {"SupportsInt": "int", "SupportsFloat": "float", "buffer": "bytes", "Buffer": "bytes"}
SPELLINGS |= {"List": "list", "Sequence": "list"}
ONLY_WITH_WEAK_TYPING = {"BuilderFlag.FP16", "BuilderFlag.INT8"}


def overloads(method, name):
    """From the docstring: for each overload, its (name, type) pairs, how many are required, and what it returns."""
    for listed, returned in re.findall(rf"(?m)^(?:\d+\. )?{name}\((self: .*)\) -> (.*)$", method.__doc__):
        parameters = re.findall(r"(?:^|, )(\w+): ([\w.]+)(?:\[[^]]*\])?( = )?", listed)[1:]
        typed = [(called, SPELLINGS.get(short := kind.split(".")[-1], short)) for called, kind, _ in parameters]
        yield typed, sum(not default for _, _, default in parameters), returned.split(".")[-1]


def class_departures(ours, theirs):
    name = ours.__name__
    if issubclass(ours, enum.Enum):
        yield from (f"{name}.{member.name} is missing" for member in ours if not hasattr(theirs, member.name))
        if issubclass(ours, int):
            yield from (
                f"{member!r} has another value" for member in ours if member != int(getattr(theirs, member.name))
            )
        return
    for member, value in vars(ours).items():
        if member[0] == "_" and member not in ("__init__", "__getitem__"):
            continue
        if (found := getattr(theirs, member, None)) is None:
            yield f"{name}.{member} is missing"
        elif isinstance(value, type):
            yield from class_departures(value, found)
        elif callable(value):
            parameters = list(inspect.signature(value).parameters.values())[1:]
            wanted = [(parameter.name, parameter.annotation.__name__) for parameter in parameters]
            matches = (
                typed[: len(wanted)] == wanted and required <= len(wanted) and returned == returns(value, returned)
                for typed, required, returned in overloads(found, member)
            )
            if not any(matches):
                yield f"{name}.{member}{wanted} matches none of {list(overloads(found, member))}"
        elif not isinstance(found, property) or (value is None and found.fset is None):
            yield f"{name}.{member} is not a property that can be used so"


def returns(function, otherwise):
    return function.__annotations__.get("return", otherwise)


def names_in_source():
    """Every `trt.a.b` that we write, whether or not a test reaches it."""
    for path in Path(engine.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute) and re.fullmatch(r"trt(\.\w+)+", text := ast.unparse(node)):
                yield text.removeprefix("trt.")


def listener_departures():
    """Our callbacks on the real base classes, called through the real C++ interfaces."""
    sys.modules["tensorrt"] = real
    from engine.errors import BackendError
    from engine.runners.tensorrt.listeners import LOGGER, BuildMonitor, LayerTimes
    from engine.runtime.progress import progress_display

    times, monitor = LayerTimes(), BuildMonitor(progress_display(), threading.Event())
    real.IProfiler.report_layer_time(times, "layer", 2.0)
    real.IProgressMonitor.phase_start(monitor, "phase", None, 2)
    if times.ms != {"layer": [2.0]} or real.IProgressMonitor.step_complete(monitor, "phase", 0) is not True:
        yield "a callback was not reached"
    real.IProgressMonitor.phase_finish(monitor, "phase")
    for root in (real.Builder, real.Runtime):
        real.ILogger.log(LOGGER, real.ILogger.Severity.ERROR, "no driver")
        try:
            LOGGER.create(root)
        except BackendError as error:
            if "no driver" in str(error):
                continue
        yield f"the failure of {root.__name__} went unexplained"


def departures():
    import pycuda.driver

    pycuda.driver.init()
    import tensorrt as standin

    for name, ours in vars(standin).items():
        if isinstance(ours, type) and name[0] != "_" and ours.__module__ == "tensorrt":
            yield from class_departures(ours, getattr(real, name)) if hasattr(real, name) else [f"{name} is missing"]
    weakly_typed = hasattr(real.BuilderFlag, "FP16")
    if hasattr(standin.BuilderFlag, "FP16") != weakly_typed:
        yield "the stand-in would take the other path to a precision"
    for dotted in set(names_in_source()) - (set() if weakly_typed else ONLY_WITH_WEAK_TYPING):
        if reduce(lambda owner, name: getattr(owner, name, None), dotted.split("."), real) is None:
            yield f"trt.{dotted} is missing"
    yield from listener_departures()


if __name__ == "__main__":
    print(*departures(), f"checked {real.__version__}", sep="\n")
