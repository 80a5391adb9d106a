"""What the commands print."""

import logging
from collections import Counter
from typing import Any

# A file's name must not be able to move the cursor or start a line of its own.
ESCAPED_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0))}


class _LogFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        return prefix + record.getMessage().translate(ESCAPED_CONTROLS)


def start_logging() -> None:
    """Our own progress, and only the errors of libraries, on standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(_LogFormatter())
    logging.basicConfig(level=logging.ERROR, handlers=[handler])
    logging.captureWarnings(True)
    for package in ("calibrate", "edge", "engine", "train"):
        logging.getLogger(package).setLevel(logging.INFO)


def show(line: str) -> None:
    print(line.translate(ESCAPED_CONTROLS), flush=True)


def diagnosis_line(message: dict[str, Any], numbered: bool = True) -> str:
    label = message["label"] if message["status"] == "diseased" else ""
    confidence = "" if message["confidence"] is None else f"{message['confidence']:.2f}"
    number = f" #{message['frame']}" * numbered
    spots = counted(len(message["spots"]), "spot") if message.get("spots") else ""
    return f"{message['status']:<9} {label:<16} {confidence:<5} {spots:<9} {message['source']}{number}"


def message_line(topic: str, message: dict[str, Any]) -> str:
    try:
        if topic == "diagnosis":
            return diagnosis_line(message)
        if topic == "finding":
            where = "at {lat}, {lon}".format_map(message["position"]) if message["position"] else "with no position"
            where += f", row {message['row']}" if message.get("row") else ""
            name = message["label"] or "unknown damage"
            return f"* finding: {name} {message['confidence']:.2f} in frame {message['frame']}, {where}"
        if topic == "coverage":
            counts = (f"{views['count']} {views['label'] or views['status']}" for views in message["views"])
            return f"[views: {', '.join(counts)}]"
        if topic == "status":
            line = "{node} {state} on {backend}: {fps} frames/s, {frames} frames, {dropped} dropped, {errors} errors"
            line += "; camera {camera_state}" * (message["camera_state"] not in ("ok", "opening"))
            line += "; dashboard {dashboard}, backlog {backlog}" * (message.get("dashboard", "off") != "off")
            return f"[{line.format_map(message)}]"
    except (LookupError, TypeError, ValueError):
        pass  # another version's message is shown as it came
    return f"{topic} {message}"


def counted(count: int, thing: str) -> str:
    return f"{count} {thing}{'s' * (count != 1)}"


def tally(statuses: Counter[str], errors: int) -> str:
    counts = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
    return f"{statuses.total()} diagnosed" + f": {counts}" * bool(counts) + f"; {errors} failed" * bool(errors)
