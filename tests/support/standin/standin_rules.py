"""What the stand-ins for pycuda and TensorRT share: their settings, and the rules that real hardware punishes.

STANDIN_TENSORRT is the version to act as, and STANDIN_FAULTS names what is to go wrong, with commas between.
"""

import atexit
import functools
import inspect
import os
import sys
import threading
from collections import Counter

violations = []
calls = Counter()
alive = Counter()
stacks = {}  # each thread's contexts


def fault(name):
    return name in os.environ.get("STANDIN_FAULTS", "").split(",")


def demand(kept, rule):
    if not kept:
        violations.append(rule)
        raise AssertionError(rule)


def context_stack():
    return stacks.setdefault(threading.get_ident(), [])


def problems():
    """Asked at the end, when all should have been given back."""
    leaks = [f"leaked {kind}" for kind in +alive] + ["leaked context" for stack in stacks.values() if stack]
    return violations + leaks


@atexit.register
def abort_on_problems():
    if found := problems():
        print(f"stand-in: {found}", file=sys.stderr, flush=True)
        os._exit(134)


def checked(function):
    """As strict as a C++ binding: on a thread with a context, and with arguments of the annotated types."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*arguments, **keywords):
        name = function.__qualname__
        calls[name] += 1
        demand(context_stack(), f"{name} was called from a thread without a context")
        for parameter, given in signature.bind(*arguments, **keywords).arguments.items():
            wanted = signature.parameters[parameter].annotation
            demand(wanted is signature.empty or isinstance(given, wanted), f"{name}: {parameter} is a {type(given)}")
            owner = getattr(given, "_thread", threading.get_ident())
            demand(owner == threading.get_ident(), f"{name}: {parameter} belongs to another thread")
        return function(*arguments, **keywords)

    return call


class Resource:
    """Made and freed on one thread, under its context."""

    def __new__(cls, *_, **__):
        demand(context_stack(), f"{cls.__name__} was made on a thread without a context")
        resource = super().__new__(cls)
        resource._thread = threading.get_ident()
        alive[cls.__name__] += 1
        return resource

    def __del__(self):
        alive[type(self).__name__] -= 1
        if self._thread != threading.get_ident() or not context_stack():
            violations.append(f"{type(self).__name__} was freed outside its context")
