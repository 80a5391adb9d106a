"""A report as people read it: one HTML page that needs no other file, or a few lines."""

import base64
from collections.abc import Sequence
from typing import Any

import cv2
import jinja2
import numpy as np

from calibrate.evaluation.metrics import Score
from calibrate.evaluation.report import Report

THUMBNAIL_QUALITY = 80
SPOT_FIGURES = {
    "found": "boxes found",
    "false_a_picture": "false spots a picture",
    "doubtful_a_picture": "doubtful spots a picture",
    "doubled": "doubled",
}


def render_page(report: Report, pictures: Sequence[np.ndarray]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    templates.filters |= {"value": _value, "interval": _interval, "points": _points, "plain": _plain}
    encoded = (cv2.imencode(".jpg", view, [cv2.IMWRITE_JPEG_QUALITY, THUMBNAIL_QUALITY])[1] for view in pictures)
    thumbnails = [base64.b64encode(jpeg.tobytes()).decode() for jpeg in encoded]
    return templates.get_template("page.html").render(report, thumbnails=thumbnails, spot_figures=SPOT_FIGURES)


def summary_lines(report: Report) -> list[str]:
    lines = _class_lines(report) if report["photos"] else []
    if spots := report.get("spots"):
        lines += [
            f"model {report['model']} on {spots['pictures']} boxed pictures with {spots['boxes']} boxes of damage "
            f"({report['split']})",
            *(f"{name:<24}  {_plain(spots[key])}" for key, name in SPOT_FIGURES.items()),
        ]
    return lines


def _class_lines(report: Report) -> list[str]:
    rows = {"accuracy": report["accuracy"], "verdict accuracy": report["verdict_accuracy"]}
    rows |= {"macro-F1": report["macro"]["f1"]} | {f"  {name} F1": own["f1"] for name, own in report["classes"].items()}
    width = max(map(len, rows))
    heading = "model {model} on {photos} photos in {groups} groups ({split}), with 95% intervals".format_map(report)
    return [heading, *(f"{name:<{width}}  {_value(score)}  {_interval(score)}" for name, score in rows.items())]


def _plain(figure: float | None) -> str:
    return "none" if figure is None else f"{figure:.3f}"


def _value(score: Score) -> str:
    return _plain(score["value"])


def _interval(score: Score) -> str:
    bounds = score["interval"]
    return "{:.2f} to {:.2f}".format(*bounds) if isinstance(bounds, list) else bounds or ""


def _points(series: Sequence[Any], top: float = 1) -> str:
    """For a polyline in a box of 100 by 100: from pairs, or from values that are spread evenly from left to right."""
    pairs = np.array(series, float)
    if pairs.ndim == 1:
        pairs = np.column_stack([np.linspace(0, 1, max(len(pairs), 2)), np.resize(pairs, max(len(pairs), 2))])
    return " ".join(f"{100 * x:.1f},{100 - 100 * y / (top or 1):.1f}" for x, y in pairs)
