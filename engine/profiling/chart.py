"""A profile's stages as a bar chart. Drawn with Pillow, so that a board needs no plotting library."""

from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont

WIDTH, MARGIN, HEADER, ROW = 1200, 24, 110, 44
BARS_LEFT, BARS_WIDTH = 160, 800
INK, MEDIAN, TAIL = "#1c2420", "#2e7d4f", "#b9dcc6"


def draw_chart(report: dict[str, Any], path: Path) -> None:
    stages = report["stages"]
    chart = Image.new("RGB", (WIDTH, HEADER + ROW * len(stages) + MARGIN), "white")
    pen, font = ImageDraw.Draw(chart), ImageFont.load_default(18)
    title = f"Model {report['model']} in {report['precision']}: {report['device']}"
    legend = f"Milliseconds a frame. Dark: the median of {report['runs']}. Light: p99."
    pen.text((MARGIN, MARGIN), title, INK, ImageFont.load_default(22))
    pen.text((MARGIN, MARGIN + 36), legend, INK, font)
    pixels_per_ms = BARS_WIDTH / max(times["p99_ms"] for times in stages.values())
    for row, (stage, times) in enumerate(stages.items()):
        middle = HEADER + ROW * row + ROW // 2
        median, tail = (BARS_LEFT + pixels_per_ms * times[name] for name in ("median_ms", "p99_ms"))
        pen.text((BARS_LEFT - 12, middle), stage.replace("_", " "), INK, font, anchor="rm")
        for right, colour in ((tail, TAIL), (median, MEDIAN)):
            pen.rectangle((BARS_LEFT, middle - 14, right, middle + 14), colour)
        pen.text((tail + 10, middle), f"{times['median_ms']:.2f}  (p99 {times['p99_ms']:.2f})", INK, font, anchor="lm")
    chart.save(path)
