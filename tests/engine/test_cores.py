import sys
import threading

import pytest

from engine.runtime.cores import share_out
from tests.support.processes import edge


def test_results_keep_their_order_when_calls_nest_and_threads_share_the_helpers():
    found = {}

    def call(caller):
        found[caller] = share_out(lambda row: share_out(lambda column: (row, column), range(5)), range(40))

    threads = [threading.Thread(target=call, args=(caller,)) for caller in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(30)
    assert list(found.values()) == [[[(row, column) for column in range(5)] for row in range(40)]] * 4


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        share_out(lambda number: 1 / number, [3, 2, 1, 0])


def test_it_works_after_the_main_thread_has_returned():
    script = """
import threading
from engine.runtime.cores import share_out
share_out(abs, [-1, -2])
threading.Thread(target=lambda: threading.main_thread().join() or print(share_out(abs, [-1, -2]))).start()
"""
    assert edge("-c", script, program=sys.executable).stdout == "[1, 2]\n"
