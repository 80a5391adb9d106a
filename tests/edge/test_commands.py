import os
import shutil
import subprocess
import sys

from tests.support.processes import assert_one_line_error, edge, json_lines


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


def test_the_demo_says_that_its_clip_is_drawn():
    done = edge("demo")
    assert done.returncode == 0
    assert "drawn by the program" in done.stdout
    assert done.stdout.count("drawn-canopy.avi #") == 40


def test_the_demo_takes_real_input(photos):
    done = edge("demo", "--camera", photos)
    assert (done.returncode, done.stdout.count("IMG_"), "drawn" in done.stdout) == (0, 5, False)


def test_an_unknown_command_gets_one_line():
    assert_one_line_error(edge("diagnoze"), "diagnoze")


def test_an_unwritable_output_is_refused_before_the_work(photos):
    assert_one_line_error(edge("calibrate", "int8", photos, "--out", photos / "IMG_0.jpg" / "x"), "cannot write")
