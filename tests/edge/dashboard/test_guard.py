"""Who is let in, and what is refused."""

import json
import re
import ssl
import subprocess

import pytest

from edge.dashboard import login
from edge.dashboard.login import PASSWORD_FILE, set_password
from engine.errors import TeascoutError
from tests.support.office import open_office
from tests.support.processes import REPOSITORY, client_of, edge
from tests.support.system_parts import need_program

PASSWORD = "two leaves and a búd"


def on_loopback(office, **options):
    return client_of(re.sub("//[^:]+", "//127.0.0.1", office.running.address), **options)


def test_on_loopback_other_sites_and_foreign_hosts_are_refused(office):
    own, link = office.running.address.rstrip("/"), {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
    for method, path, headers, status in [
        ("GET", "/", {"host": "localhost:1"}, 200),
        ("GET", "/", link, 200),
        ("POST", "/api/logout", {"origin": own, "sec-fetch-site": "same-origin"}, 204),
        ("GET", "/", {"host": "rebound.test"}, 403),
        ("GET", "/", {"host": "127.0.0.1.rebound.test"}, 403),
        ("GET", "/api/export/findings.csv", link, 403),
        ("GET", "/api/blocks", {"sec-fetch-site": "same-site"}, 403),
        ("POST", "/api/logout", {"origin": "http://127.0.0.1:1"}, 403),
        ("POST", "/api/logout", {"origin": "null"}, 403),
    ]:
        answer = office.client.request(method, path, headers=headers)
        assert (answer.status_code, path, headers) == (status, path, headers)
        assert "default-src 'self'" in answer.headers["content-security-policy"]


def test_a_mistake_gets_its_cause_and_a_large_body_is_refused_unread(office):
    for method, path, content, status, words in [
        ("GET", "blocks?until=yesterday", None, 422, "until: "),
        ("GET", "map?since=2027-02-01&until=2027-01-01", None, 400, "is after"),
        ("GET", f"trend?block={10**30}", None, 422, "block: "),
        ("GET", "trend?block=7", None, 404, "no block 7"),
        ("PATCH", "estate", b'{"time_zone": "Assam"}', 422, "like Asia/Kolkata"),
        ("PATCH", "estate", b'{"name": "\\ud800"}', 422, "name: "),
        ("POST", "unplaced", b'{"node": "\\ud800", "run": "r", "day": "2027-01-01"}', 422, "node: "),
        ("PATCH", "estate", b"[" * 100_000, 400, "body"),
        ("PATCH", "estate", bytes(2 << 20), 413, "1 MiB"),
        ("POST", "outlines", iter([b"{}"]), 411, "Content-Length"),
        ("POST", "bundles?name=notes.txt", b"words", 400, "notes.txt: damaged, or not a Teascout bundle"),
    ]:
        answer = office.client.request(
            method, f"/api/{path}", content=content, headers={"content-type": "application/json"}
        )
        assert (answer.status_code, words in answer.json()["error"]) == (status, True), (path, answer.text)
    assert list(office.store.folder.glob("bundles/*")) == []


def test_off_loopback_nothing_is_shown_without_the_password(tmp_path, monkeypatch):
    with pytest.raises(TeascoutError, match="edge password"), open_office(tmp_path, host="0.0.0.0"):
        pass
    with pytest.raises(TeascoutError, match="10 to 200"):
        set_password(tmp_path, "tea")
    assert edge("password", "--state", tmp_path, input=f"{PASSWORD}\n").returncode == 0
    stored = tmp_path / PASSWORD_FILE
    assert (json.loads(stored.read_text())["hash"][:9], stored.stat().st_mode & 0o777) == ("$argon2id", 0o600)
    monkeypatch.setattr(login, "ATTEMPTS", 2)
    with open_office(tmp_path, host="0.0.0.0") as office, on_loopback(office) as client:

        def attempt(password, **headers):
            return client.post("/api/login", json={"password": password}, headers=headers)

        assert client.get("/map?node=a").headers["location"] == "/login?then=%2Fmap%3Fnode%3Da"
        assert [client.get(path).status_code for path in ("/login", "/static/base.css", "/api/openapi.json")] == [
            200,
            200,
            401,
        ]
        assert "HttpOnly" in attempt(PASSWORD.replace("ú", "u\u0301")).headers["set-cookie"]
        cookie = {"cookie": "; ".join(map("=".join, client.cookies.items()))}
        for path, methods in client.get("/api/openapi.json").json()["paths"].items():
            for method in methods if path != "/api/login" else ():
                assert client.request(method, path, headers={"cookie": "teascout_session=guess"}).status_code == 401
        client.post("/api/logout")
        assert client.get("/api/blocks", headers=cookie).status_code == 401
        attempt(PASSWORD)
        set_password(tmp_path, PASSWORD)
        assert client.get("/api/blocks").status_code == 401
        tries = [attempt(one, **{"x-forwarded-for": f"127.0.0.{n + 2}"}) for n, one in enumerate(("a", "b", PASSWORD))]
        assert [one.status_code for one in tries] == [401, 401, 429]
        monkeypatch.setattr(login, "WINDOW_S", 0)
        assert attempt(PASSWORD).status_code == 204
        stored.unlink()
        assert client.get("/api/blocks").status_code == 401
        assert "edge password" in attempt(PASSWORD).json()["error"]


def test_with_a_certificate_the_pages_and_the_cookie_are_for_tls(tmp_path):
    files = {"certificate": tmp_path / "cert.pem", "key": tmp_path / "key.pem"}
    making = "req -x509 -newkey ed25519 -nodes -subj /CN=office -addext subjectAltName=IP:127.0.0.1".split()
    subprocess.run(
        [need_program("openssl"), *making, "-out", files["certificate"], "-keyout", files["key"]], check=True
    )
    set_password(tmp_path, PASSWORD)
    with pytest.raises(TeascoutError, match="tls-key"), open_office(tmp_path, certificate=files["certificate"]):
        pass
    trusting = ssl.create_default_context(cafile=files["certificate"])
    with open_office(tmp_path, host="0.0.0.0", **files) as office, on_loopback(office, verify=trusting) as client:
        assert "Secure" in client.post("/api/login", json={"password": PASSWORD}).headers["set-cookie"]
        assert client.get("/").status_code == 200


def test_every_route_is_in_the_manual(office):
    manual = (REPOSITORY / "docs/api.md").read_text()
    routes = {
        f"{method.upper()} {path}"
        for path, methods in office.get("openapi.json")["paths"].items()
        for method in methods
    }
    assert routes == set(re.findall(r"(?m)^\| `([A-Z]+ /api/[^`]*)`", manual))
