import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from itertools import takewhile

from tests.support.processes import assert_one_line_error, client_of, edge, json_lines, started, wait_until


def test_help_imports_nothing_slow():
    done = subprocess.run([sys.executable, "-c", "import sys, edge.cli.main; print(*sys.modules)"], capture_output=True)
    assert not set(done.stdout.decode().split()) & {"numpy", "numba", "cv2", "onnxruntime", "torch", "zmq"}
    assert "diagnose" in edge("--help").stdout


def test_diagnose_names_bad_files_and_goes_on(photos, tmp_path):
    (photos / "empty.jpg").touch()
    (tmp_path / "nothing").mkdir()
    done = edge("diagnose", "--json", tmp_path / "gone.jpg", tmp_path / "nothing", photos)
    assert done.returncode == 1
    assert [message["source"] for message in json_lines(done.stdout)] == sorted(map(str, photos.glob("IMG*")))
    for reason in ("gone.jpg: no such file", "nothing: no pictures", "empty.jpg: the file is empty"):
        assert reason in done.stderr


def test_odd_file_names_stay_text(photos, tmp_path):
    (folder := tmp_path / "odd").mkdir()
    for name in ("two\nlines\x1b[2J.jpg", os.fsdecode(b"latin-\xe9.jpg"), "තේ [bold].JPG"):
        shutil.copy(photos / "IMG_0.jpg", folder / name)
    lines = edge("diagnose", folder).stdout.splitlines()
    assert [line.rpartition("/")[2] for line in lines] == [
        r"latin-\xe9.jpg",
        r"two\x0alines\x1b[2J.jpg",
        "තේ [bold].JPG",
    ]


def test_diagnose_can_tile_a_photo(photos):
    (message,) = json_lines(edge("diagnose", "--json", "--tiles", "3x2", photos / "IMG_0.jpg").stdout)
    assert len(message["tiles"]) == 6


@contextmanager
def demo(*options):
    """Gives what it printed up to the pages' address, and their client. It has to end cleanly at Ctrl-C."""
    with started("demo", *options) as process:
        lines = [process.stdout.readline(), process.stdout.readline()]
        with client_of(re.search(r"http://127.0.0.1:\d+", lines[1])[0]) as pages:
            yield lines[0], pages, process
        process.send_signal(signal.SIGINT)
        assert process.wait(10) == 0


def test_the_demo_patrols_blocks_that_it_says_are_made_up():
    with demo() as (banner, pages, _):
        assert all(words in banner and words in pages.get("/").text for words in ("made up", "drawn by the program"))
        wait_until(lambda: pages.get("/api/blocks").json()["blocks"][0]["now"]["seen"] != "unvisited")
        assert pages.get("/api/blocks").json()["blocks"][0]["name"] == "Made-up A"


def test_the_demo_takes_real_input_and_goes_on_serving(photos):
    with demo("--camera", photos) as (banner, pages, process):
        printed = "".join(takewhile(lambda line: "The dashboard is at" not in line, process.stdout))
        assert (printed.count(".jpg #"), "5 diagnosed" in printed, "drawn" in banner) == (5, True, False)
        assert pages.get("/api/export/coverage.csv").text.count("Made-up A") == 5


def test_an_unknown_command_gets_one_line():
    assert_one_line_error(edge("diagnoze"), "diagnoze")


def test_an_unwritable_output_is_refused_before_the_work(photos):
    assert_one_line_error(edge("calibrate", "int8", photos, "--out", photos / "IMG_0.jpg" / "x"), "cannot write")


def test_describe_lists_the_classes(starter):
    (facts,) = json_lines(edge("describe", "starter", "--json").stdout)
    assert (facts["model"], {*facts["classes"], *facts["answered_as_unknown"]}) == (starter.id, set(starter.labels))
    assert "mosquito_bug" in edge("describe").stdout


def test_a_bundle_is_never_written_over_another_kind_of_file(photos):
    before = (photos / "IMG_0.jpg").read_bytes()
    assert_one_line_error(edge("adapt", photos, "--out", photos / "IMG_0.jpg"), "no bundle")
    assert (photos / "IMG_0.jpg").read_bytes() == before


def test_a_share_may_be_a_percentage(tmp_path):
    command = "calibrate", "confidence", tmp_path / "gone", "--out", tmp_path / "x", "--false-alarms"
    assert_one_line_error(edge(*command, "2%"), "no such folder")
    for bad in ("60%", "2", "few", "nan"):
        assert_one_line_error(edge(*command, bad), "up to 0.5")
