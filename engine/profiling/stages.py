"""The time of each stage, measured inside the code that the node runs."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, cycle, islice

import numpy as np

from engine.diagnoser import Diagnoser
from engine.profiling.workload import Workload
from engine.runners.base import Runner
from engine.runtime.progress import track
from engine.runtime.trace import Span, timed

WARM_UP_RUNS = 3
END_TO_END = "end_to_end"
KINDS_OF_WORK = ("decode", "resize", "quality", "visushrink", "copy_in", "compute", "copy_out", "verdict")
# The same time divided the other way: the detector's pass over the whole frame, and then all that is done for crops.
STAGES = (*KINDS_OF_WORK, "search", "examine", END_TO_END)

Summary = dict[str, float]


def trace_frames(diagnoser: Diagnoser, workload: Workload, warm_up: int, runs: int) -> list[list[Span]]:
    """One frame at a time, so that no stage waits for another frame's."""
    traces = []
    for file in track(islice(cycle(workload.files), warm_up + runs), "timing frames", warm_up + runs):
        trace: list[Span] = []
        with timed(END_TO_END, trace):
            with timed("decode", trace):
                picture = workload.decode(file)
            with timed("search", trace):
                search = diagnoser.search(picture, workload.tiles, trace=trace)
            with timed("examine", trace):
                diagnoser.examine(search, trace)
        traces.append(trace)
    return traces[warm_up:]


def time_runs(runner: Runner, frames: Sequence[Sequence[np.ndarray]], runs: int) -> list[float]:
    """Milliseconds of one network alone, on all the batches of each frame in turn."""
    trace: list[Span] = []
    for batches in chain(islice(cycle(frames), WARM_UP_RUNS), islice(cycle(frames), runs)):
        with timed("network", trace):
            for batch in batches:
                runner.run(batch)
    return [span.duration_ms for span in trace[WARM_UP_RUNS:]]


def summarise_stages(traces: Sequence[Sequence[Span]]) -> dict[str, Summary]:
    """A stage's time in a frame is summed over the levels and the crops, though crops may have run side by side."""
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
