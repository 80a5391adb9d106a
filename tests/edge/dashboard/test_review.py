"""Reviews, alerts, photos and their quota."""

import io
import zipfile

import cv2
import numpy as np
import pytest
from PIL import Image

from edge.evidence import jpeg_of
from engine.datasets.class_folders import read_class_folders
from engine.spelling import Spellings
from tests.support.office import in_block, open_office, stretch
from tests.support.processes import receive, subscriber, wait_until
from tests.support.records import JPEG, coverage, finding, id_of
from tests.support.spotter import LABEL, canopy_with


def counts(office, label=""):
    figure = office.get("blocks", label=label)["estate"]
    return [(figure[way]["damaged"], figure[way]["views"]) for way in ("raw", "reviewed")], figure["share_reviewed"]


def test_a_review_changes_the_reviewed_figure_alone_and_can_be_undone(office):
    office.add(*(parcels := stretch(0, 16, ["leaf_rust", "leaf_rust", None, None])))
    rust, other, unnamed, soil = map(id_of, parcels[:4])
    office.send("POST", "reviews", ids=[rust])
    assert counts(office) == ([(4, 20), (4, 20)], 0.25)
    office.send("POST", "reviews", ids=[soil], answer="Not tea")
    assert office.send("POST", "reviews", ids=[unnamed], answer=" Leaf  Rust")["answer"] == "leaf_rust"
    assert counts(office, "leaf_rust") == ([(2, 20), (3, 19)], 0.5)
    many = office.send("POST", "reviews", ids=[rust, other], answer="healthy")
    assert counts(office) == ([(4, 20), (1, 19)], 1)
    office.send("POST", "reviews", ids=[other], answer="තේ blister")
    assert office.send("DELETE", f"reviews/{many['review']}") == {"count": 1}
    assert {one["id"]: (one["answer"], one["reviewed"]) for one in office.get("findings")} == {
        rust: ("leaf_rust", "leaf_rust"),
        other: ("leaf_rust", "තේ blister"),
        unnamed: ("unknown", "leaf_rust"),
    }
    office.add(finding(id=other, revision=1, time=office.get(f"findings/{other}")["time"]))
    assert counts(office, "තේ blister")[0] == [(0, 20), (1, 19)]
    for wrong, status in (
        ({"ids": [rust, "absent"]}, 404),
        ({"ids": [rust], "answer": "test"}, 400),
        ({"ids": []}, 422),
    ):
        assert office.client.post("/api/reviews", json=wrong).status_code == status


def test_a_view_is_cleared_only_when_all_its_findings_are(office):
    now = {"time": office.store.estate.today().isoformat() + "T12:00:00Z"}
    findings = [finding(id=id, views=["view"], **now) for id in "ab"]
    office.add(*findings, coverage(damaged=[{"id": "view", "status": "diseased", "label": "leaf_rust"}], **now))
    for id, left in (("a", 1), ("b", 0)):
        office.send("POST", "reviews", ids=[id], answer="healthy")
        assert counts(office)[0] == [(1, 20), (left, 20)]


def test_the_unknown_and_the_doubtful_come_first_and_a_sample_can_show_a_miss(office):
    office.draw("A", "B")
    for label, confidence in (("leaf_rust", 0.9), (None, 0.6), ("leaf_rust", 0.55), (None, 0.8)):
        office.add(*stretch(0, 9, [label], confidence=confidence))
    office.add(*stretch(1, 9, [None], picture=None, sample=JPEG))
    for query in ({}, {"block": 1}):
        assert [one["confidence"] for one in office.get("reviews", **query)["findings"]] == [0.8, 0.6, 0.55, 0.9]
    (sample,) = office.get("reviews", pile="samples", block=2)["findings"]
    assert sample["id"] not in office.client.get("/api/export/findings.csv").text
    office.send("POST", "reviews", ids=[sample["id"]], answer="blister blight")
    queue = office.get("reviews", pile="reviewed")
    assert [queue[name] for name in ("waiting", "samples_waiting", "samples_reviewed", "missed")] == [4, 0, 1, 1]
    assert office.blocks()["B"]["diseases"] == {"blister blight": 1, "unknown": 1}
    assert sample["id"] in office.client.get("/api/export/findings.csv").text


def test_reviewed_photos_are_class_folders_that_training_reads(office, tmp_path, canopy):
    answers = [
        "leaf_rust",
        "healthy",
        "not_tea",
        "../../up",
        "a/b",
        "a:b",
        "healthy/",
        "茶" * 100,
        "unknown",
        "unusable",
    ]
    office.add(*(parcels := stretch(0, 1, [None] * 11, picture=jpeg_of(canopy, 64))))
    for parcel, answer in zip(parcels, answers, strict=False):
        office.send("POST", "reviews", ids=[id_of(parcel)], answer=answer)
    with zipfile.ZipFile(io.BytesIO(office.client.get("/api/export/reviewed.zip").content)) as archive:
        assert all(name.count("/") == 1 and name[0] != "." for name in archive.namelist())
        archive.extractall(tmp_path / "photos")
    labels = {sample.path.stem: sample.label for sample in read_class_folders(tmp_path / "photos", Spellings())}
    assert [labels[id_of(parcel)] for parcel in parcels[:3]] == answers[:3]
    assert len(labels) == len(set(labels.values())) == 8


def test_a_rejected_spot_is_not_exported_as_healthy_if_its_photo_shows_another(tmp_path, spotter):
    photo = jpeg_of(canopy_with([(100, 180), (190, 180), (520, 150)], radius=18))
    with open_office(tmp_path, model=spotter) as office:
        office.client.post("/api/photos", content=photo).raise_for_status()
        rejected, confirmed, alone = (one["id"] for one in sorted(office.get("findings"), key=lambda one: one["box"]))
        office.send("POST", "reviews", ids=[rejected, alone], answer="healthy")
        office.send("POST", "reviews", ids=[confirmed])
        with zipfile.ZipFile(io.BytesIO(office.client.get("/api/export/reviewed.zip").content)) as archive:
            assert archive.namelist() == [f"healthy/{alone}.jpg", f"{LABEL}/{confirmed}.jpg"]


def test_past_the_quota_the_oldest_photos_go_and_the_reviewed_last(office):
    office.add(*(parcels := stretch(0, 1, [None] * 5, picture=JPEG + bytes(40_000))))
    office.send("POST", "reviews", ids=[id_of(parcels[0])])
    office.send("PATCH", "estate", picture_quota_mb=0.1)
    wait_until(lambda: office.get("estate")["pictures_mb"] <= 0.1)
    statuses = [office.client.get(f"/api/findings/{id_of(one)}/photo.jpg").status_code for one in parcels[:5]]
    assert (statuses, len(office.get("findings"))) == ([200, 404, 404, 404, 200], 5)


def test_an_alert_needs_its_count_and_is_published_until_it_ends(tmp_path):
    with open_office(tmp_path, alerts="tcp://127.0.0.1:*") as office:
        office.draw("few", "many", "pole")
        office.add(*stretch(0, 1, [None] * 2), *stretch(2, 0, [None] * 9, kind="fixed"))
        office.add(*(parcels := stretch(1, 27, ["leaf_rust"] * 3)))
        office.send("PUT", "thresholds", percent=10, min_count=3)
        (alert,) = wait_until(lambda: office.get("alerts"))
        with subscriber(office.running.alerts_endpoint, b"alert") as sub:  # one that joins late is told too

            def next_state():
                topic, message = receive(sub)
                assert (topic, message["id"], message["block_name"], message["damaged"]) == (
                    "alert",
                    alert["id"],
                    "many",
                    3,
                )
                return message["state"]

            assert next_state() == "raised"
            office.send("POST", f"alerts/{alert['id']}/acknowledge")
            assert next_state() == "acknowledged"
            rejection = office.send("POST", "reviews", ids=[id_of(parcels[0])], answer="healthy")
            assert next_state() == "ended"
            office.send("DELETE", f"reviews/{rejection['review']}")
            assert next_state() == "acknowledged"


def phone_photo(lesions, has_place=True):
    """Stored on its side, as a phone does."""
    exif, place = Image.Exif(), in_block(1)
    exif[0x0112] = 6
    exif.get_ifd(0x8769).update({0x9003: "2026:11:02 09:30:00"})
    if has_place:
        exif.get_ifd(0x8769)[0x9011] = "+05:30"
        exif.get_ifd(0x8825).update({1: "N", 2: (place["lat"], 0.0, 0.0), 3: "E", 4: (place["lon"], 0.0, 0.0)})
    upright = Image.fromarray(canopy_with(lesions, 480, 360)[..., ::-1])
    upright.rotate(90, expand=True).save(file := io.BytesIO(), "JPEG", exif=exif)
    return file.getvalue()


def test_an_upload_is_placed_by_its_exif_and_its_damage_map_lies_on_the_lesion(tmp_path, spotter):
    with open_office(tmp_path, model=spotter) as office:
        office.send("PATCH", "estate", time_zone="Asia/Tokyo")
        office.draw("A", "B")
        for _ in range(2):
            sick = office.client.post("/api/photos?name=IMG.JPG", content=phone_photo([(440, 45)])).json()
        assert (sick["label"], sick["block_name"], sick["time"]) == (LABEL, "B", "2026-11-02T13:00:00+09:00")
        assert office.blocks(kind="upload", until="2026-11-02")["B"]["now"]["raw"]["views"] == 1
        assert office.get("blocks", until="2026-11-02")["estate"]["seen"] == "unvisited"
        png = office.client.get(f"/api/findings/{sick['finding']['id']}/overlay.png").content
        moments = cv2.moments(cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_UNCHANGED)[..., 3])
        centre = [moments[name] / moments["m00"] / 320 for name in ("m10", "m01")]
        left, top, width, height = sick["finding"]["crop"]
        assert centre == pytest.approx([(440 - left) / width, (45 - top) / height], abs=0.05)
        assert centre != pytest.approx([0.5, 0.5], abs=0.1)  # or any map would pass
        sound = office.client.post("/api/photos", content=phone_photo([], has_place=False)).json()
        assert (sound["status"], sound["lat"], sound["finding"]["has_photo"]) == ("healthy", None, True)
        assert sound["time"] == "2026-11-02T09:30:00+09:00"
        for content, words in (
            (phone_photo([])[:3000], "cut.jpg: truncated"),
            (b"%PDF", "not a picture"),
            (b"", "empty"),
        ):
            assert words in office.client.post("/api/photos?name=cut.jpg", content=content).json()["error"]
        assert office.get("nodes") == []
