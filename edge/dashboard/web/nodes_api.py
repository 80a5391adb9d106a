"""The API for nodes: their state, their live picture, and the bundles that they are sent."""

import base64
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends
from pydantic import Field

from edge.dashboard import fleet, rollout
from edge.dashboard.estate import Form
from edge.dashboard.records import PreviewNote
from edge.dashboard.web.board import TheBoard, TheStore, file_of
from edge.delivery.protocol import MAX_BUNDLE_BYTES

router = APIRouter()


@dataclass(frozen=True)
class LivePicture:
    note: PreviewNote
    jpeg: str  # in base 64, so that it cannot part from its tiles


class Camera(Form):
    node: str
    camera: str = "main"


class NewOrder(Form):
    sha256: str
    cameras: Annotated[list[Camera], Field(min_length=1, max_length=1000)]


@router.get("/nodes")
def nodes(store: TheStore) -> list[fleet.NodeRow]:
    with store.reading() as connection:
        return fleet.node_rows(connection, store)


@router.delete("/nodes", status_code=204)
def forget(store: TheStore, node: str, camera: str = "main") -> None:
    """Takes it off the list. Its records stay."""
    fleet.forget(store, (node, camera))


@router.get("/preview")
async def preview(board: TheBoard, node: str, camera: str = "main", after: str | None = None) -> LivePicture | None:
    """The newest, unless its `id` is `after`. A node sends pictures only while this is being asked."""
    newest = board.receiver.preview(node, camera)
    return (
        LivePicture(newest.note, base64.b64encode(newest.jpeg).decode()) if newest and newest.note.id != after else None
    )


@router.get("/bundles")
def bundles(store: TheStore) -> list[rollout.HeldBundle]:
    with store.reading() as connection:
        return rollout.held_bundles(connection, store)


@router.post("/bundles")
def add_bundle(
    store: TheStore, content: Annotated[bytes, Depends(file_of(MAX_BUNDLE_BYTES))], name: str = ""
) -> rollout.HeldBundle:
    """The body is the bundle."""
    return rollout.add_bundle(store, content, name)


@router.delete("/bundles/{sha256}", status_code=204)
def remove_bundle(store: TheStore, sha256: str) -> None:
    rollout.remove_bundle(store, sha256)


@router.post("/orders", status_code=204)
def send_bundle(store: TheStore, order: NewOrder) -> None:
    """Each camera's node fetches the bundle when it is next in reach. `/api/nodes` shows how far it has got."""
    rollout.order(store, order.sha256, [(one.node, one.camera) for one in order.cameras])


@router.delete("/orders", status_code=204)
def withdraw(store: TheStore, node: str, camera: str = "main") -> None:
    """Only until the node has the whole bundle."""
    rollout.withdraw(store, (node, camera))
