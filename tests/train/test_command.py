import shutil

import pytest

from engine.bundle import Bundle
from tests.support.processes import assert_one_line_error, edge, json_lines, started

QUICK = ("--arch", "timm:test_resnet", "--epochs", 3, "--batch-size", 8, "--no-pretrained")


def test_a_killed_run_resumes_to_the_same_bundle(drawn_set, tmp_path):
    whole, resumed = tmp_path / "whole.bundle", tmp_path / "resumed.bundle"
    assert edge("train", drawn_set, "--out", whole, *QUICK).returncode == 0
    with started("train", drawn_set, "--out", resumed, *QUICK) as process:
        next(line for line in process.stderr if line.startswith("epoch 2/3"))
    assert not resumed.exists()
    assert_one_line_error(edge("train", drawn_set, "--out", resumed, *QUICK, "--seed", 1), "other photos or settings")
    done = edge("train", drawn_set, "--out", resumed, *QUICK)
    assert "resuming" in done.stderr
    assert "epoch 1/3" not in done.stderr
    assert resumed.read_bytes() == whole.read_bytes()
    assert not list(tmp_path.glob("*.checkpoint"))


def test_from_imagenet_it_learns_and_leaves_out_a_bad_photo(drawn_set, tmp_path):
    data, out = shutil.copytree(drawn_set, tmp_path / "data"), tmp_path / "new folder" / "estate.bundle"
    (data / "Healthy" / "0-cut.jpg").write_bytes(b"\xff\xd8")
    done = edge("train", data, "--out", out, "--epochs", 4, "--batch-size", 8)
    if "cannot fetch the ImageNet weights" in done.stderr:
        pytest.skip("the ImageNet weights cannot be fetched")
    assert done.returncode == 1
    assert "0-cut.jpg" in done.stderr
    training = Bundle.load(out).training
    scores = [epoch["val_macro_f1"] for epoch in training["history"]]
    assert scores[training["best_epoch"] - 1] == max(scores) == 1
    answers = json_lines(edge("diagnose", "--json", "--model", out, *drawn_set.glob("*/19.jpg")).stdout)
    assert {(answer["status"], answer["label"]) for answer in answers} == {
        ("healthy", "healthy"),
        ("diseased", "赤 rust"),
    }


def test_a_preset_can_be_changed_and_taught(drawn_set, small, tmp_path):
    options = ("--arch", "timm:test_resnet", "--epochs", 1, "--augment", "none", "--teacher", small, "--no-pretrained")
    assert edge("train", drawn_set, "--out", tmp_path / "x", "--preset", "I-MobileNetV2", *options).returncode == 0
    bundle = Bundle.load(tmp_path / "x")
    wanted = {"learning_rate": 1e-3, "loss": "cross-entropy", "augmentations": [], "weight_decay": 0}
    assert wanted.items() <= bundle.training["recipe"].items()
    assert (bundle.classifier.preprocessing.denoise_levels, bundle.training["teacher"]) == (0, Bundle.load(small).id)
    assert (tmp_path / "x.split.csv").read_text("utf-8").count(",test,") == 8


def test_models_lists_what_arch_takes():
    (row,) = json_lines(edge("models", "--json", "timm:mobilenetv2_100", "--classes", 1000).stdout)
    assert row == {
        "name": "timm:mobilenetv2_100",
        "parameters": pytest.approx(3.5e6, 0.01),
        "macs": pytest.approx(3e8, 0.01),
    }


def test_mistakes_get_one_line(drawn_set, tmp_path):
    shutil.copytree(drawn_set / "Healthy", tmp_path / "one" / "healthy")
    assert_one_line_error(edge("train", tmp_path / "one", "--out", tmp_path / "x"), "two classes")
    assert_one_line_error(edge("train", drawn_set, "--out", tmp_path / "x", "--arch", "vgg"), "wavelitenet")
