import json
from dataclasses import replace

import numpy as np
import pytest

from calibrate.photos import batches
from engine.bundle import Bundle
from engine.errors import DataError, TeascoutError
from engine.graphs.structure import Structure
from engine.profiling.latency import LatencyTable
from engine.runners.cpu import CpuRunner
from tests.support.processes import assert_one_line_error, edge, started
from train.export import rebuild_network
from train.fitting.checkpoint import Checkpoint
from train.pruning.budget import Budget, Limit
from train.pruning.narrowing import Cut
from train.pruning.pruner import Plan, prune_bundle
from train.pruning.rankings import best_channels
from train.pruning.reconstruction import Reconstruction
from train.pruning.search import Search
from train.recipe import recipe_for


@pytest.fixture(scope="module")
def bundle(small):
    return Bundle.load(small)


@pytest.fixture(scope="module")
def structure(bundle):
    return Structure(bundle.classifier.graph, 64)


@pytest.fixture(scope="module")
def budget(structure):
    return Budget(structure, [Limit("FLOPs", structure.macs, 0.5)])


def test_reconstruction_brings_the_outputs_back(bundle, structure, dataset):
    way = bundle.classifier.preprocessing
    repair = Reconstruction(rebuild_network(bundle.classifier), structure, batches(dataset.train, way))
    kept, (unseen,) = (
        best_channels(repair.channel_scores(), structure.scaled(0.7)),
        batches(dataset.val, way),
    )
    whole, sliced, repaired = (
        CpuRunner(structure.graph_with(weights)).run(unseen)["logits"]
        for weights in (structure.weights, structure.narrowed(kept), repair.weights_for(kept))
    )
    assert np.abs(repaired - whole).mean() < 0.5 * np.abs(sliced - whole).mean()


def early_layers_matter(structure):
    early = structure.prunable[: len(structure.prunable) // 2]
    return lambda widths: float(np.mean(widths[early] / structure.widths[early]))


def test_the_agent_beats_random_search(budget, dataset, tmp_path):
    reward = early_layers_matter(budget.structure)
    learned, drawn = (
        Search(budget, reward, 40, 0, learns).run(Checkpoint(tmp_path / str(learns), dataset))
        for learns in (True, False)
    )
    assert learned.rewards[:10] == drawn.rewards[:10]
    assert np.mean(learned.rewards[-5:]) > max(drawn.rewards)


def test_a_search_resumes_as_if_unbroken(budget, dataset, tmp_path, monkeypatch):
    monkeypatch.setattr("train.pruning.search.SAVE_EVERY_S", 0)
    reward, calls = early_layers_matter(budget.structure), iter(range(4))
    whole = Search(budget, reward, 7, 0, True).run(Checkpoint(tmp_path / "whole", dataset))
    with pytest.raises(StopIteration):
        Search(budget, lambda widths: 0 * next(calls) + reward(widths), 7, 0, True).run(
            Checkpoint(tmp_path / "cut", dataset)
        )
    checkpoint = Checkpoint(tmp_path / "cut", dataset)
    assert len(checkpoint.stages["search"]["rewards"]) == 4
    np.testing.assert_equal(Search(budget, reward, 7, 0, True).run(checkpoint), whole)


@pytest.mark.parametrize(("method", "levels"), [("taylor", 4), ("slimming", 1), ("uniform", 0)])
def test_each_method_gives_a_smaller_bundle(method, levels, bundle, structure, dataset, tmp_path):
    whole = replace(bundle.classifier, preprocessing=replace(bundle.classifier.preprocessing, denoise_levels=levels))
    bundle = replace(bundle, classifier=whole, calibration=replace(bundle.calibration, unfamiliar=0.1))
    plan = Plan(Cut(method, 0.5, 0.4), recipe_for(whole).changed(epochs=1, batch_size=8))
    pruned = prune_bundle(bundle, dataset, tmp_path / "out", {"classifier": plan}, bundle)
    narrow, after = pruned.classifier, Structure(pruned.classifier.graph, 64)
    assert (narrow.preprocessing, pruned.calibration.unfamiliar) == (whole.preprocessing, 0.1)
    assert (pruned.detector.graph, pruned.damage_head) == (bundle.detector.graph, bundle.damage_head)
    assert (
        after.macs(after.widths)
        == narrow.training["pruning"]["after"]["macs"]
        <= 0.5 * structure.macs(structure.widths)
    )
    assert len(narrow.graph) < 0.45 * len(whole.graph)
    assert sum(weight.numel() for weight in rebuild_network(narrow).parameters()) == after.parameters(after.widths)


def test_from_a_latency_table_through_a_kill_to_a_report(small, drawn_set, structure, tmp_path):
    table, out = tmp_path / "latency.json", tmp_path / "pruned.bundle"
    timing = ("--tiles", "1", "--runs", 1, "--warm-up", 0, "--no-compare", "--latency-table", table)
    assert edge("profile", "--model", small, *timing).returncode == 0
    measured = LatencyTable.load(table, "classifier")
    assert np.mean(np.array(measured.ms)[:, -1] > 1e-4) > 0.9  # the kernels' names were traced to their layers
    latency = measured.model_for(structure)
    keep = (1 + latency(structure.scaled(0)) / latency(structure.widths)) / 2
    command = (
        "prune",
        small,
        drawn_set,
        "--out",
        out,
        "--keep",
        keep,
        "--latency-table",
        table,
        "--episodes",
        4,
        "--epochs",
        3,
    )
    with started(*command) as process:
        next(line for line in process.stderr if line.startswith("epoch 1/3"))
    done = edge(*command)
    assert done.returncode == 0, done.stderr
    assert "chose the widths" not in done.stderr
    assert Bundle.load(out).training["pruning"]["shares"]["latency"] <= keep + 1e-4
    report = json.loads(edge("evaluate", out, drawn_set, "--json", "--no-robustness", cwd=tmp_path).stdout)
    assert (report["split"], report["photos"], report["notes"]) == ("unseen", 8, [])
    assert report["cost"]["macs"] < structure.macs(structure.widths)


def test_mistakes_are_named(bundle, dataset, small, small_recipe, drawn_set, tmp_path):
    def prune(cut, bundle=bundle, role="classifier"):
        prune_bundle(bundle, dataset, tmp_path / "x", {role: Plan(cut, small_recipe)}, None)

    with pytest.raises(TeascoutError, match="no pruning method is called 'l1'"):
        prune(Cut("l1", 0.5))
    with pytest.raises(TeascoutError, match="table is of another network"):
        prune(Cut("amc", 0.5, latency=LatencyTable("other", "", "fp32", 1, [], [])))
    with pytest.raises(DataError, match="no training photos of mite"):
        prune(Cut("amc", 0.5), replace(bundle, labels=(*bundle.labels, "mite")))
    with pytest.raises(DataError, match="on boxed pictures"):
        prune(Cut("amc", 0.5), role="detector")
    with pytest.raises(TeascoutError, match="not a table"):
        LatencyTable.load(small, "classifier")
    assert_one_line_error(edge("prune", small, drawn_set, "--keep", 43, "--out", tmp_path / "x"), "such as 0.43")
