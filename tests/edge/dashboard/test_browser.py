"""A real node, a real dashboard and a real browser."""

import csv
import json
import sqlite3
from contextlib import closing

import cv2
import pytest
from playwright.sync_api import expect

from edge.dashboard import fleet
from edge.dashboard.login import set_password
from edge.evidence import jpeg_of
from tests.support.browser import PHONE, chromium, watched_page
from tests.support.cameras import robot_camera
from tests.support.office import blocks_named, days_ago, in_block, open_office, stretch
from tests.support.processes import dashboard, started
from tests.support.records import by_tiles
from tests.support.spotter import canopy_with, write_spotter

PAGES = ("/", "/walk", "/map", "/trends", "/review", "/nodes", "/photo", "/estate")
MARKUP = """<img src=x id=in>"'{{7}}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


def file_of(name, content):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


def test_a_finding_appears_is_reviewed_changes_its_block_and_is_exported(browser, tmp_path, spotter):
    row, steps = canopy_with([(900, 180)], width=2560), []

    def next_frame(_):
        """It drives along the row once it is told to, and then stands. Its noise shows that the camera works."""
        steps.append(min(steps[-1] + 64, 1900) if steps and is_driving else 0)
        return cv2.add(row[:, steps[-1] :][:, :640], (len(steps) % 2,) * 3)

    is_driving = False
    with (
        dashboard(tmp_path / "office", None, "--model", spotter) as (office, endpoint),
        robot_camera(next_frame, fps=6) as (camera, note),
        started("run", "--camera", camera, "--model", spotter, "--dashboard", endpoint, "--node-name", "rover",
                "--bind", "tcp://127.0.0.1:*"),
        watched_page(browser, office.address) as page,
    ):  # fmt: skip
        note["position"] = in_block(0)
        page.goto("/estate")
        page.get_by_label("Outlines:").set_input_files(
            file_of("b.geojson", json.dumps(blocks_named("Hill", "Dale")).encode())
        )
        page.get_by_role("button", name="Import").click()
        expect(page.locator("#outlined li")).to_have_count(2)
        page.get_by_label("Poorly seen under").fill("2")
        with page.expect_navigation():
            page.get_by_role("button", name="Save").click()

        page.goto("/nodes")
        expect(page.locator("[data-node=rover] figcaption")).to_contain_text("Focus score")
        expect(page.locator(".found")).to_have_text("No spots")
        page.goto("/")
        is_driving = True
        expect(page.locator("#latest li")).to_contain_text("Red spot")
        hill = page.locator("[data-block=Hill]")
        expect(hill.locator(".count")).to_contain_text("1 of ")
        expect(page.locator("[data-unseen=Unvisited]")).to_contain_text("Dale")

        page.goto("/map")
        page.get_by_title("Red spot").click()
        page.locator(".popup img").click()
        expect(page.locator("#deck li")).to_have_count(1)
        page.wait_for_load_state()
        page.keyboard.press("m")
        expect(page.locator(".overlay")).to_have_js_property("naturalWidth", 320)
        for key, said in (("1", "Red spot: 1 photo"), ("z", "Undone"), ("x", "Healthy: 1 photo")):
            page.keyboard.press(key)
            expect(page.locator("#toast")).to_have_text(said)

        page.goto("/")
        expect(hill.locator(".figure")).to_have_text("0.0%")
        expect(hill.locator(".raw")).to_contain_text("100% reviewed")
        expect(hill.locator(".raw b")).not_to_have_text("0.0%")
        page.goto("/estate")
        with page.expect_download() as download:
            page.locator("[href='/api/export/findings.csv']").click()
        (found,) = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
        assert [found[name] for name in ("block", "node", "label", "reviewed")] == [
            "Hill",
            "rover",
            "red_spot",
            "healthy",
        ]

        page.goto("/photo")
        page.locator("[type=file]").set_input_files(file_of("leaf.jpg", jpeg_of(canopy_with([(200, 180)]))))
        expect(page.locator(".result h2")).to_contain_text("Red spot")
        expect(page.locator(".result .spots li")).to_contain_text("Red spot")
        photo, spot = (page.locator(part).bounding_box() for part in (".spotted img", ".spot"))
        assert spot["x"] < photo["x"] + 200 / 640 * photo["width"] < spot["x"] + spot["width"]
        page.get_by_placeholder("Block").fill("Dale")
        page.get_by_role("button", name="Assign").click()
        expect(page.locator("#latest li")).to_contain_text("Dale")

        page.goto("/nodes")
        page.locator("#adding input").set_input_files(write_spotter(tmp_path / "adapted.bundle", "rust"))
        page.get_by_role("button", name="Add").click()
        page.get_by_label("rover").check()
        page.get_by_role("button", name="Send").click()
        expect(page.locator(".order")).to_contain_text("taken into use")


def test_every_page_fits_a_phone_empty_and_full_and_text_stays_text(browser, tmp_path, canopy, monkeypatch):
    monkeypatch.setattr(fleet, "SILENT_AFTER_S", -1)
    with closing(sqlite3.connect(tiles := tmp_path / "estate.mbtiles")) as file, file:
        file.execute("CREATE TABLE metadata AS SELECT 'attribution' AS name, ? AS value", (MARKUP,))
        file.execute("CREATE TABLE tiles (zoom_level, tile_column, tile_row, tile_data)")
        file.execute("INSERT INTO tiles VALUES (14, 12479, 9456, ?)", (jpeg_of(canopy, 256),))
    with (
        open_office(tmp_path, background=tiles) as office,
        watched_page(browser, office.running.address.rstrip("/"), PHONE) as page,
    ):

        def look_at(path):
            assert page.goto(path).ok
            assert page.evaluate("[document.documentElement.scrollWidth, document.getElementById('in')]") == [390, None]

        for path in PAGES:
            look_at(path)
        office.send("PATCH", "estate", name=MARKUP)
        office.draw(MARKUP, "W" * 100)
        texts = dict.fromkeys(("node", "camera", "row", "source", "model", "run"), MARKUP)
        guesses = [{"label": MARKUP, "probability": 0.5}]
        for block in (0, 1, None):
            office.add(*stretch(block, 150, [MARKUP], picture=jpeg_of(canopy, 64), candidates=guesses, **texts))
        office.send("POST", "events", day=str(office.store.estate.today()), kind="other", note=MARKUP)
        office.add(*by_tiles(stretch(0, 150, time=days_ago(8), **texts)))
        office.send("PUT", "thresholds", label=MARKUP, percent=0.1, min_count=1, confirmed=False)
        for path in PAGES:
            look_at(path)
            assert path == "/photo" or MARKUP in page.locator("main").text_content()

        page.goto("/nodes")
        expect(page.locator(".node.silent")).to_contain_text("Silent")
        page.goto("/map")
        page.locator(".leaflet-marker-icon.target").first.click()
        expect(page.locator(".popup")).to_contain_text(MARKUP)
        expect(page.locator(".leaflet-tile-loaded").first).to_have_js_property("naturalWidth", 256)
        page.locator("#unplaced input").fill(MARKUP)
        page.get_by_role("button", name="Assign").click()
        expect(page.get_by_role("button", name="Change")).to_be_visible()
        page.goto("/")
        page.locator("#unconfirmed a").click()
        page.get_by_role("button", name="Confirm").click()
        expect(page.locator("#toast")).to_have_text("Threshold confirmed")
        page.goto("/")
        expect(page.locator(".alert")).to_have_count(2)
        page.get_by_role("button", name="Acknowledge").first.click()
        expect(page.locator(".alert")).to_have_count(1)
        page.goto("/review")
        page.get_by_role("button", name="Select all").click()
        page.get_by_role("button", name="New disease").click()
        page.keyboard.type("Blister blight\n")
        expect(page.locator("#toast")).to_have_text("Blister blight: 3 photos")
        page.goto("/trends")
        with page.expect_navigation():
            page.get_by_label("Disease").select_option("Blister blight")
        expect(page.locator("#weeks")).to_contain_text("3 of 453 views")
        expect(page.locator("#break")).to_contain_text("do not compare")


def test_a_login_leads_back_to_the_page_that_was_asked_for(browser, tmp_path):
    set_password(tmp_path, "two leaves and a bud")
    with open_office(tmp_path, host="0.0.0.0") as office:
        address = f"http://127.0.0.1:{office.running.address.rstrip('/').rpartition(':')[2]}"
        with watched_page(browser, address, PHONE) as page:
            page.goto("/trends?weeks=8")
            page.get_by_label("password").fill("two leaves and a bud")
            page.keyboard.press("Enter")
            expect(page).to_have_url("/trends?weeks=8")
