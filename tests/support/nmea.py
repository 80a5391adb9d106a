"""NMEA sentences, written without the library that reads them."""

from datetime import timedelta
from functools import reduce
from operator import xor


def sentence(body):
    return f"${body}*{reduce(xor, body.encode()):02X}"


def fix_lines(when, lat, lon, knots=2.0, course=90.0, valid=True):
    def degrees(angle, digits, letters):
        return f"{int(abs(angle)):0{digits}d}{abs(angle) % 1 * 60:09.6f},{letters[angle < 0]}"

    clock, place = f"{when:%H%M%S}.00", f"{degrees(lat, 2, 'NS')},{degrees(lon, 3, 'EW')}"
    return [
        sentence(f"GNGGA,{clock},{place},{int(valid)},09,0.8,110.0,M,-50.0,M,,"),
        sentence(f"GNRMC,{clock},{'A' if valid else 'V'},{place},{knots},{course},{when:%d%m%y},,,{'NA'[valid]}"),
    ]


def walk_east(start, seconds, lat=26.75, lon=94.2, degrees_a_second=1e-5, void=()):
    lines = []
    for second in range(seconds):
        lines += fix_lines(
            start + timedelta(seconds=second), lat, lon + second * degrees_a_second, valid=second not in void
        )
    return "\r\n".join(lines) + "\r\n"
