"""The time of each stage, measured inside the code that the node runs."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import cycle, islice

import numpy as np

from engine.diagnoser import Diagnoser
from engine.profiling.workload import Workload
from engine.runners.base import Runner
from engine.runtime.progress import track
from engine.runtime.trace import Span, timed

WARM_UP_RUNS = 3
END_TO_END = "end_to_end"
STAGES = ("decode", "resize", "quality", "visushrink", "copy_in", "compute", "copy_out", "verdict", END_TO_END)

Summary = dict[str, float]


def trace_frames(diagnoser: Diagnoser, workload: Workload, warm_up: int, runs: int) -> list[list[Span]]:
    """One frame at a time, so that no stage waits for another frame's."""
    traces = []
    for file in track(islice(cycle(workload.files), warm_up + runs), "timing frames", warm_up + runs):
        trace: list[Span] = []
        with timed(END_TO_END, trace):
            with timed("decode", trace):
                picture = workload.decode(file, diagnoser)
            diagnoser.examine(diagnoser.prepare(picture, workload.tiles, trace), trace)
        traces.append(trace)
    return traces[warm_up:]


def time_runs(runner: Runner, batches: Sequence[np.ndarray], runs: int) -> list[float]:
    """Milliseconds of the network alone, on each of the batches in turn."""
    trace: list[Span] = []
    for batch in islice(cycle(batches), WARM_UP_RUNS + runs):
        with timed("network", trace):
            runner.run(batch)
    return [span.duration_ms for span in trace[WARM_UP_RUNS:]]


def summarise_stages(traces: Sequence[Sequence[Span]]) -> dict[str, Summary]:
    """A stage's time in a frame is summed over the tiles, though they may have run side by side."""
    times = defaultdict(list)
    for trace in traces:
        totals: dict[str, float] = defaultdict(float)
        for span in trace:
            totals[span.stage] += span.duration_ms
        for stage, total in totals.items():
            times[stage].append(total)
    return {stage: summarise(times[stage]) for stage in STAGES if stage in times}


def summarise(times_ms: Sequence[float]) -> Summary:
    least, median, p90, p95, p99, most = np.percentile(times_ms, (0, 50, 90, 95, 99, 100))
    figures = {
        "min": least,
        "mean": np.mean(times_ms),
        "median": median,
        "p90": p90,
        "p95": p95,
        "p99": p99,
        "max": most,
    }
    return {f"{name}_ms": round(float(figure), 4) for name, figure in figures.items()}


def chrome_trace(traces: Sequence[Sequence[Span]]) -> dict[str, object]:
    """For chrome://tracing and Perfetto, which count in microseconds."""
    spans = [(frame, span) for frame, trace in enumerate(traces) for span in trace]
    origin_ms = min(span.start_ms for _, span in spans)
    lanes = {lane: number for number, lane in enumerate(Counter(span.lane for _, span in spans))}
    names = [
        {"ph": "M", "name": "thread_name", "pid": 0, "tid": tid, "args": {"name": lane}} for lane, tid in lanes.items()
    ]
    events = [
        {
            "ph": "X",
            "name": span.stage,
            "pid": 0,
            "tid": lanes[span.lane],
            "ts": (span.start_ms - origin_ms) * 1000,
            "dur": span.duration_ms * 1000,
            "args": {"frame": frame},
        }
        for frame, span in spans
    ]
    return {"traceEvents": names + events, "displayTimeUnit": "ms"}
