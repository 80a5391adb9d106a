"""The package as users install it: outside the checkout, and without torch."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support.processes import REPOSITORY, assert_one_line_error, edge, free_endpoint, json_lines


def call(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the files as they are now, committed or not."""
    clone = tmp_path_factory.mktemp("clone")
    for name in call("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=REPOSITORY).splitlines():
        if (REPOSITORY / name).exists():
            (clone / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, clone / name)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for step in (("init", "-q"), ("add", "."), (*author, "commit", "-qm", "Copy")):
        call("git", *step, cwd=clone)
    return clone


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    environment = tmp_path_factory.mktemp("environment")
    call(sys.executable, "-m", "venv", environment)
    return environment / "bin"


@pytest.mark.timeout(600)
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_it_works_installed_without_torch(clone, programs, photos, tmp_path, origin):
    package = f"git+file://{clone}"
    if origin == "wheel":
        call(sys.executable, "-m", "build", "--outdir", tmp_path, clone)
        (package,) = tmp_path.glob("*.whl")
    call(programs / "pip", "uninstall", "--yes", "teascout")
    call(programs / "pip", "install", "--constraint", clone / "constraints.txt", package)
    installed = {"program": programs / "edge", "cwd": tmp_path}
    assert len(json_lines(edge("diagnose", "--json", photos, **installed).stdout)) == 5
    ran = edge("run", "--camera", photos, "--bind", free_endpoint(), **installed)
    assert (ran.returncode, ran.stdout.split(":")[0]) == (0, "5 diagnosed")
    assert_one_line_error(edge("train", photos, "--out", "x", **installed), "train extra")
    assert_one_line_error(edge("dashboard", **installed), "dashboard extra")


def test_the_base_install_has_wheels_for_a_jetson(clone, tmp_path):
    """For the Python that runs this test, and for Ubuntu 22.04's C library, which JetPack 6.2 has."""
    platforms = [f"--platform=manylinux{glibc}_aarch64" for glibc in ("2014", *(f"_2_{n}" for n in range(17, 36)))]
    pip = (sys.executable, "-m", "pip", "install", "--dry-run", "--quiet", "--ignore-installed", "--report", "-")
    report = call(*pip, "--only-binary=:all:", *platforms, "--target", tmp_path, "-c", clone / "constraints.txt", clone)
    files = {item["metadata"]["name"]: item["download_info"]["url"] for item in json.loads(report)["install"]}
    assert files.pop("teascout")
    assert {"numba", "onnxruntime", "pyzmq"} <= set(files)
    assert [url for url in files.values() if not url.endswith(("aarch64.whl", "any.whl"))] == []
