"""The README's commands as they stand, with options added only to shorten them and to keep off the usual ports."""

import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack

from tests.support.cameras import http_camera
from tests.support.files import save, small_close_up
from tests.support.processes import REPOSITORY, edge, free_endpoint, started, wait_until

BLOCKS = re.findall(r"(?s)```sh\n(.*?)```", (REPOSITORY / "README.md").read_text())
SETTING_UP, USING, MAKING_A_MODEL = ([shlex.split(line, comments=True) for line in b.splitlines()] for b in BLOCKS)
SHORTENED = {
    "train": ("--epochs", 3, "--batch-size", 8, "--no-pretrained", "--arch", "scout"),
    "prune": ("--epochs", 1, "--episodes", 2),
    "evaluate": ("--no-robustness",),
}


def test_make_knows_the_targets():
    for command in SETTING_UP:
        assert subprocess.run([*command, "--dry-run"], cwd=REPOSITORY, capture_output=True).returncode == 0


def test_the_commands_for_using_it(photos, canopy, tmp_path):
    install, diagnose, run, watch, dashboard, export = (words[1:] for words in USING)
    assert install == ["install", "."]  # tests/test_installed.py does that
    shutil.copy(photos / "IMG_0.jpg", tmp_path / "leaf.jpg")
    assert len(edge(*diagnose, cwd=tmp_path).stdout.splitlines()) == 6
    bind, office = free_endpoint(), free_endpoint()
    with ExitStack() as stack:
        run[run.index("0")] = f"http://127.0.0.1:{stack.enter_context(http_camera(canopy))}/"
        stack.enter_context(started(*run, "--bind", bind, "--dashboard", office, "--max-fps", 5))
        watcher = stack.enter_context(started(*watch, bind))
        pages = stack.enter_context(started(*dashboard, "--bind", office, "--port", 0))
        assert "http://127.0.0.1:" in pages.stdout.readline()
        assert next(line for line in watcher.stdout if line.startswith("* finding"))
        assert wait_until(lambda: edge(*export).stdout.splitlines()[1:])


def test_the_commands_for_making_a_model(drawn_set, tmp_path):
    shutil.copytree(drawn_set, tmp_path / "labelled-photos")
    for seed in range(16):
        label = ("brown_blight", "healthy")[seed % 2]
        save(tmp_path / "a-few-photos-a-class" / label / f"{seed}.jpg", small_close_up(label, seed))
    for _, command, *words in MAKING_A_MODEL:
        done = edge(command, *words, *SHORTENED.get(command, ()), cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    assert "accuracy" in done.stdout.lower()
    assert [path.stem.split(".")[0] for path in tmp_path.glob("*.html")] == ["small"]
