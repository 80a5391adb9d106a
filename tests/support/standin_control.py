"""Putting the stand-ins for TensorRT and pycuda in place, in this process or in a child."""

import atexit
import importlib
import os
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

STANDIN = Path(__file__).with_name("standin")
BOUND_TO_IT = ("tensorrt", "pycuda", "pycuda.driver", "standin_rules")
BOUND_TO_IT += tuple(f"engine.runners.tensorrt.{name}" for name in ("builder", "listeners", "runner", "session"))


def standin_environment(version="10.3.0", *faults):
    paths = f"{STANDIN}{os.pathsep}{Path(__file__).parents[2]}"
    return os.environ | {"PYTHONPATH": paths, "STANDIN_TENSORRT": version, "STANDIN_FAULTS": ",".join(faults)}


@contextmanager
def standin(version="10.3.0", *faults):
    """Gives the stand-ins' records, and fails at the end if a rule was broken or anything leaked."""
    displaced = {name: sys.modules.pop(name) for name in BOUND_TO_IT if name in sys.modules}
    with (
        mock.patch.dict(os.environ, standin_environment(version, *faults)),
        mock.patch.object(sys, "path", [str(STANDIN), *sys.path]),
    ):
        rules = importlib.import_module("standin_rules")
        atexit.unregister(rules.abort_on_problems)
        try:
            yield rules
            assert rules.problems() == []
        finally:
            for name in BOUND_TO_IT:
                sys.modules.pop(name, None)
            sys.modules.update(displaced)
