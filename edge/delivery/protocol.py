"""What the node and the dashboard say to each other. docs/delivery.md is the contract."""

VERSION = 1
# Up.
HELLO, RECORDS, STATUS, PREVIEW, FETCH = b"hello", b"records", b"status", b"preview", b"fetch"
# Down.
WELCOME, ANSWERS, WATCH, REFUSED, OFFER, CHUNK = b"welcome", b"answers", b"watch", b"refused", b"offer", b"chunk"
STORED, RETRY, REJECTED = "stored", "retry", "rejected"

MAX_BODY_BYTES, MAX_PICTURE_BYTES = 256 << 10, 2 << 20
MAX_PART_BYTES = 16 << 20  # past this ZeroMQ drops the connection unread
MAX_BATCH_RECORDS = 500
MAX_BUNDLE_BYTES = 256 << 20
CHUNK_BYTES = 64 << 10  # small enough to cross a poor link between two heartbeats

# An order goes from `waiting`, which only the dashboard knows, through these.
RECEIVING, BUILDING, TRYING, RUNNING, FAILED = "receiving", "building", "trying", "running", "failed"
ORDER_ENDINGS = (RUNNING, FAILED)


def size_fault(body: bytes, picture: bytes) -> str | None:
    if len(body) > MAX_BODY_BYTES:
        return f"larger than the limit of {MAX_BODY_BYTES >> 10} KiB"
    return (
        f"its picture is larger than the limit of {MAX_PICTURE_BYTES >> 20} MiB"
        if len(picture) > MAX_PICTURE_BYTES
        else None
    )
