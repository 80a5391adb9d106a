import os
import pty
import subprocess
import time
from contextlib import closing
from datetime import datetime, timedelta, timezone

import pytest
from PIL import ExifTags, Image

from edge.capture.frames import Moment
from edge.capture.sources import choose_source
from edge.clock import Clock
from edge.position import fixes
from edge.position.fixes import Position, PositionError, from_geotag
from edge.position.locator import Locator
from edge.position.nmea import Track, read_reports
from edge.settings import Settings
from tests.support.nmea import fix_lines, sentence, walk_east
from tests.support.processes import free_endpoint, wait_until
from tests.support.system_parts import gpsd, need_program

START = datetime(2026, 3, 14, 23, 59, 58, tzinfo=timezone.utc)


def locator_for(**given):
    settings = Settings(**{"camera": "/dev/video97"} | given)
    source = choose_source(settings)
    return source, Locator(settings, source, Clock(), None)


def position_now(locator):
    return locator.locate(Moment("", 0)).position


def test_sentences_give_place_error_and_heading():
    *_, (when, position) = read_reports(fix_lines(START, -6.5, -70.25, course=271.5))
    assert (when, position.accuracy_m, position.heading) == (START, 2.0, 271.5)
    assert (position.lat, position.lon) == pytest.approx((-6.5, -70.25))


@pytest.mark.parametrize(
    "line",
    [
        *fix_lines(START, 26.75, 94.2, valid=False),
        *fix_lines(START, 0, 0),
        fix_lines(START, 26.75, 94.2)[1].replace("2645", "2745"),
        sentence("GPRMC,120000,A,2645.0,N,09412.0,E,0,0,140326,,,E"),
        sentence("GPRMC,120000,A,9945.0,N,09412.0,E,0,0,140326,,,A"),
        sentence("GPRMC,,V,,,,,,,,,,N"),
        sentence("GPGGA,x,y,N,z,E,1,q"),
    ],
)
def test_a_void_or_garbled_fix_is_no_position(line):
    assert not any(report.position for report in read_reports([line]))


def test_a_vehicle_that_stops_keeps_its_heading():
    lines = fix_lines(START, 26.75, 94.2, course=90) + fix_lines(START, 26.75, 94.2, knots=0.05, course=213)
    assert list(read_reports(lines))[-1].position.heading == 90


def test_the_camera_is_offset_from_the_antenna():
    antenna = Position(60, 10, 1.0, heading=90)
    camera = antenna.offset_by(2, 1)
    assert ((camera.lat - 60) * 111_320, (camera.lon - 10) * 55_660) == pytest.approx((-1, 2), abs=0.01)
    assert Position(60, 10, 1.0).offset_by(3, 4) == Position(60, 10, 6.0)


@pytest.mark.parametrize(
    "resave",
    [str, lambda log: "\ufeffLog of row 3\n\n" + log.replace("$", "NMEA,$"), lambda log: log.replace("\r\n", "\r")],
)
def test_a_log_is_read_between_its_fixes_and_over_midnight(tmp_path, resave):
    (tmp_path / "log").write_text(resave(walk_east(START, 20, void=range(8, 12))), newline="")
    track = Track(tmp_path / "log")
    assert track.at(START + timedelta(seconds=3.5)).lon == pytest.approx(94.200035, abs=1e-7)
    assert [track.at(START + timedelta(seconds=second)) for second in (-5, 9.5, 30)] == [None] * 3


def test_a_video_takes_its_time_and_places_from_the_log_beside_it(patrol):
    patrol.with_name("ROW3.NMEA").write_text(walk_east(START, 6))
    video, locator = locator_for(camera=str(patrol))
    moments = [locator.locate(pending().moment) for pending in video.frames(None)]
    assert (moments[0].taken, moments[25].taken) == (START, START + timedelta(seconds=2.5))
    assert moments[25].position.lon == pytest.approx(94.200025, abs=1e-7)


@pytest.mark.parametrize("ending", [".mp4", ".mkv"])
def test_a_copied_video_keeps_the_time_in_its_header(patrol, tmp_path, ending):
    stamped, log = tmp_path / f"copy{ending}", tmp_path / "morning.nmea"
    stamp = "creation_time=2026-03-15T00:00:58Z"
    subprocess.run([need_program("ffmpeg"), "-v", "error", "-i", patrol, "-c", "copy", "-metadata", stamp, stamped])
    log.write_text(walk_east(START, 200))
    video, locator = locator_for(camera=str(stamped), gps=str(log))
    assert video.start == START + timedelta(seconds=60)
    assert locator.locate(Moment("", 0, video.start)).position.lon == pytest.approx(94.2006, abs=1e-7)
    log.write_text(walk_east(START + timedelta(hours=5), 200))
    with pytest.raises(PositionError, match="--started"):
        locator_for(camera=str(stamped), gps=str(log))


def test_a_photo_is_placed_by_its_exif(tmp_path, canopy):
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {1: "S", 2: (6.0, 30.0, 36.0), 3: "E", 4: (80.0, 45.0, 0.0), 17: 12.5, 31: 4.0}
    Image.fromarray(canopy).save(tmp_path / "leaf.jpg", exif=exif)
    photos, locator = locator_for(camera=str(tmp_path), gps="1,2", camera_offset_m=(5, 5))
    assert locator.locate(next(photos.frames(None))().moment).position == Position(-6.51, 80.75, 4.0, 12.5)


@pytest.mark.parametrize(
    "tags", [{}, {2: (6, 0, 0), 4: (80, 0, 0)}, {1: "N", 2: (0, 0, 0), 3: "E", 4: (0, 0, 0)}, {1: "N", 2: "x", 3: "E"}]
)
def test_a_geotag_that_is_empty_or_ambiguous_is_no_position(tags):
    assert from_geotag(tags) is None


@pytest.mark.parametrize(("gps", "words"), [("94.2, 26.7", "latitude"), ("nowhere", "no such file")])
def test_mistakes_are_named(gps, words):
    with pytest.raises(PositionError, match=words):
        locator_for(gps=gps)


def test_a_receiver_does_not_place_files_from_another_day(patrol):
    assert locator_for(camera=str(patrol), gps="/dev/ttyACM97")[1].name == "none"


def test_a_serial_receivers_fix_goes_stale(monkeypatch):
    receiver, port = pty.openpty()
    with closing(locator_for(gps=os.ttyname(port))[1]) as locator:
        found = wait_until(lambda: os.write(receiver, walk_east(START, 1).encode()) and position_now(locator))
        assert (found.lat, found.lon) == pytest.approx((26.75, 94.2))
        later = Moment("", 0, monotonic_s=time.monotonic() + 10 * fixes.STALE_S)
        assert locator.locate(later).position is None
        os.write(receiver, walk_east(START, 1, void=[0]).encode())
        monkeypatch.setattr(fixes, "STALE_S", 1000)
        wait_until(lambda: not position_now(locator))
    os.close(receiver)
    os.close(port)


def test_gpsd_is_followed_when_it_starts_after_the_node(tmp_path):
    (tmp_path / "walk.nmea").write_text(walk_east(START, 100))
    port = free_endpoint().rpartition(":")[2]
    with closing(locator_for(gps=f"gpsd://127.0.0.1:{port}")[1]) as locator:
        assert position_now(locator) is None
        with gpsd(port, tmp_path / "walk.nmea"):
            found = wait_until(lambda: (found := position_now(locator)) and found.heading and found)
    assert (found.lat, found.lon, found.heading) == pytest.approx((26.75, 94.2005, 90), abs=6e-4)
