"""Train, prune and score the rows of the papers' tables, and print the tables.

Each result is added to the results file as it comes, and a row that is there is not run again. After a kill, the
same command goes on, even inside a row.
"""

import argparse
import json
import multiprocessing
import os
import sys
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from pathlib import Path
from typing import Any

from benchmarks.papers.rows import TABLES, Run
from benchmarks.papers.running import bundle_path, key_of, make_and_score, needs, take_cores
from benchmarks.papers.tables import table_lines
from engine.datasets import read_dataset
from engine.errors import TeascoutError


def with_needs(run: Run, work: Path) -> list[Run]:
    lacking = [other for other in needs(run) if not bundle_path(other, work).exists()]
    return [earlier for other in lacking for earlier in with_needs(other, work)] + [run]


def run_all(waiting: list[Run], data: Path, work: Path, results: Path, jobs: int) -> None:
    datasets = {name: read_dataset([data / name]) for name in {run.data for run in waiting}}
    context, cores = multiprocessing.get_context("spawn"), sorted(os.sched_getaffinity(0))
    shares = context.SimpleQueue()
    for job in range(jobs):
        shares.put(cores[job % len(cores) :: jobs])
    running: dict[Future[dict[str, Any]], Run] = {}
    with ProcessPoolExecutor(jobs, context, take_cores, (shares,)) as pool:
        while waiting or running:
            unfinished = {*waiting, *running.values()}
            for run in [run for run in waiting if unfinished.isdisjoint(needs(run))][: jobs - len(running)]:
                waiting.remove(run)
                running[pool.submit(make_and_score, run, datasets[run.data], work)] = run
            for done in wait(running, return_when=FIRST_COMPLETED).done:
                run = running.pop(done)
                try:
                    line = json.dumps(done.result())
                except TeascoutError as error:
                    print(f"{run.recipe.arch} on {run.data} was not run: {error}", file=sys.stderr)
                    continue
                with results.open("a") as file:
                    print(line, file=file)
                print(line, file=sys.stderr)


def read_results(path: Path) -> dict[str, dict[str, Any]]:
    lines = path.read_text().splitlines() if path.exists() else []
    return {result["key"]: result for result in map(json.loads, lines)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="holds tddet, datta and sickness; without it, only print")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=1, help="rows at a time; with a GPU, one for each core")
    parser.add_argument("--work", type=Path, default=Path("build/papers"), help="for the bundles")
    parser.add_argument("--results", type=Path, default=Path(__file__).with_name("results.jsonl"))
    arguments = parser.parse_args()
    if arguments.data:
        rows, done = [row for name in arguments.tables for row in TABLES[name]], read_results(arguments.results)
        runs = (row.run.seeded(seed) for seed in range(arguments.seeds) for row in rows)
        waiting = [step for run in runs if key_of(run) not in done for step in with_needs(run, arguments.work)]
        run_all(list(dict.fromkeys(waiting)), arguments.data, arguments.work, arguments.results, arguments.jobs)
    for name in arguments.tables:
        print(f"\n{name}\n", *table_lines(TABLES[name], read_results(arguments.results)), sep="\n")


if __name__ == "__main__":
    main()
