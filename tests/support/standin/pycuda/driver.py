"""A strict stand-in for the part of pycuda that we use. Queued work happens only when its stream is synchronised."""

import itertools
import time
import weakref

import numpy as np
from standin_rules import Resource, calls, checked, context_stack, demand, fault

_allocations = weakref.WeakValueDictionary()
_addresses = itertools.count(1 << 32, 1 << 32)


class Error(Exception):
    pass


def init(flags=0):
    if fault("no driver"):
        raise Error("cuInit failed: no CUDA-capable device is detected")
    calls["init"] += 1


def get_driver_version():
    return 12060


class Device:
    def __init__(self, ordinal):
        demand(calls["init"], "a device was asked for before init")

    def name(self):
        return "Other stand-in" if fault("other gpu") else "Stand-in"

    def compute_capability(self):
        return 8, 7

    def retain_primary_context(self):
        return Context()


class Context:
    def push(self):
        context_stack().append(self)

    @staticmethod
    @checked
    def pop():
        context_stack().pop()


class Stream(Resource):
    def __init__(self):
        self.handle, self._queue = next(_addresses), []
        _allocations[self.handle] = self

    @checked
    def synchronize(self):
        while self._queue:
            self._queue.pop(0)()
        if fault("gpu lost") and calls["large input"]:
            raise Error("cuStreamSynchronize failed: unspecified launch failure")


class Event(Resource):
    _reached = None

    @checked
    def record(self, stream: Stream):
        self._reached = None
        stream._queue.append(lambda: setattr(self, "_reached", time.perf_counter()))

    @checked
    def time_since(self, start):
        demand(self._reached and start._reached, "an event was read before synchronising")
        return (self._reached - start._reached) * 1000


class DeviceAllocation(Resource):
    def __init__(self, size):
        self._bytes, self._address = np.full(size, 0xFF, np.uint8), next(_addresses)
        self._written = 0
        _allocations[self._address] = self

    def __int__(self):
        return self._address


class HostAllocation(Resource):
    _busy = 0


class PinnedArray(np.ndarray):
    def __array_finalize__(self, parent):
        self._allocation = getattr(parent, "_allocation", None)

    def __setitem__(self, index, values):
        demand(not self._allocation._busy, "a pinned buffer was written before synchronising")
        super().__setitem__(index, values)

    def copy(self):
        demand(not self._allocation._busy, "a pinned buffer was read before synchronising")
        return np.array(self)


@checked
def mem_get_info():
    return (8 << 30) - sum(len(getattr(held, "_bytes", ())) for held in _allocations.values()), 8 << 30


@checked
def mem_alloc(size: int):
    if fault("no memory"):
        raise Error("cuMemAlloc failed: out of memory")
    return DeviceAllocation(size)


@checked
def pagelocked_empty(shape: tuple, dtype):
    array = np.full(shape, np.nan, dtype).view(PinnedArray)
    array._allocation = HostAllocation()
    return array


@checked
def memcpy_htod_async(dest: DeviceAllocation, src: PinnedArray, stream: Stream):
    def copy(host):
        dest._bytes[: host.size], dest._written = host, host.size

    _queue_copy(dest, src, stream, copy)


@checked
def memcpy_dtoh_async(dest: PinnedArray, src: DeviceAllocation, stream: Stream):
    def copy(host):
        demand(host.size == src._written, "wrong size: a copy out is not as long as what was computed")
        host[:] = src._bytes[: host.size]

    _queue_copy(src, dest, stream, copy)
    np.asarray(dest)[:] = np.nan  # for any way of reading early that PinnedArray does not see


def _queue_copy(device, pinned, stream, copy):
    demand(pinned.flags.c_contiguous and pinned.nbytes <= len(device._bytes), "wrong size: a copy overruns its buffer")
    pinned._allocation._busy += 1

    def finish():
        pinned._allocation._busy -= 1
        copy(np.asarray(pinned).reshape(-1).view(np.uint8))

    stream._queue.append(finish)
