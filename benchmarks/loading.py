"""The share of a training step that goes on loading and augmenting its batch."""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

from engine.datasets import Dataset, list_sources
from engine.runtime.heap import keep_freed_memory
from train.fitting.objectives import Classifying
from train.fitting.reduced import reduced_copies
from train.fitting.trainer import Trainer
from train.pipeline import starting_network
from train.recipe import Recipe

STEPS = 12


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, nargs="+", help="data sets with a train folder")
    parser.add_argument("--arch", default=Recipe.arch)
    arguments = parser.parse_args()
    recipe = Recipe(arch=arguments.arch)
    keep_freed_memory()
    print("| Photos | Loading a batch | The rest of the step | Share |\n|---|---|---|---|")
    for data_set in arguments.sets:
        listed = Dataset(Dataset.of(*list_sources([data_set])).train, ())
        with tempfile.TemporaryDirectory() as folder, reduced_copies(listed, recipe.size, Path(folder, "x")) as dataset:
            objective = Classifying(dataset, recipe, dataset.labels)
            trainer = Trainer(starting_network(recipe, len(dataset.labels), pretrained=False), objective, recipe)
            batches, loading, fitting = objective.batches(recipe), [], []
            for step in range(STEPS):  # in turn, so that overlap hides nothing
                started = time.perf_counter()
                batch = batches[step]
                loading.append(time.perf_counter() - started)
                trainer.train_step(batch)
                fitting.append(time.perf_counter() - started - loading[-1])
        load_ms, fit_ms = 1000 * median(loading), 1000 * median(fitting)
        print(f"| {data_set.name} | {load_ms:.0f} ms | {fit_ms:.0f} ms | {load_ms / (load_ms + fit_ms):.1%} |")


if __name__ == "__main__":
    main()
