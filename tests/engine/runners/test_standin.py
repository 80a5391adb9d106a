"""The stand-in has to catch the mistakes that it is there for. Each test puts one into the real runner."""

import threading

import numpy as np
import pytest

from engine.runners.choice import open_runner
from engine.runtime.precisions import Backend, Precision
from tests.support.standin_control import standin


def unbind_a_tensor(session, _):
    del session._contexts[0]._addresses["maps"]


def forget_the_activations(session, _):
    session._contexts[0]._memory = 0


def copy_too_little(session, patch):
    import pycuda.driver as cuda

    whole = cuda.memcpy_htod_async
    patch.setattr(cuda, "memcpy_htod_async", lambda dest, src, stream: whole(dest, src[:, :1], stream))


def skip_synchronising(session, patch):
    patch.setattr(type(session._stream), "synchronize", lambda _: None)


@pytest.mark.parametrize(
    ("mistake", "rule"),
    [
        (unbind_a_tensor, "unbound tensor"),
        (copy_too_little, "wrong size"),
        (skip_synchronising, "read before sync"),
        (forget_the_activations, "no memory for its activations"),
    ],
)
def test_it_fails_on_a_wrong_run(starter, mistake, rule):
    with standin() as rules, open_runner(starter.detector, Backend.TENSORRT, Precision.FP32) as runner:
        with pytest.MonkeyPatch.context() as patch:
            runner._gpu.call(lambda held: mistake(held["session"], patch))
            with pytest.raises(AssertionError, match=rule):
                runner.run(np.zeros((1, 3, 64, 64), np.float32))
        runner._gpu.call(lambda held: held["session"]._stream._queue.clear())
        rules.violations.clear()


def test_it_fails_on_the_wrong_thread_and_on_a_leaked_context():
    with standin() as rules:
        import pycuda.driver as cuda

        cuda.init()
        context, streams = cuda.Device(0).retain_primary_context(), []
        thread = threading.Thread(target=lambda: (context.push(), streams.append(cuda.Stream())))
        thread.start()
        thread.join()
        with pytest.raises(AssertionError, match="without a context"):
            streams[0].synchronize()
        streams.clear()
        assert rules.problems()[1:] == ["Stream was freed outside its context", "leaked context"]
        rules.violations.clear()
        rules.stacks.clear()
