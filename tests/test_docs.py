import re
import shutil
import sys

from tests.support.processes import REPOSITORY, edge, free_endpoint, started

PAGES = [REPOSITORY / "README.md", REPOSITORY / "engine/starter/README.md", *REPOSITORY.glob("docs/*.md")]


def python_example(page):
    return re.search(r"(?s)```python\n(.*?)```", (REPOSITORY / "docs" / page).read_text())[1]


def test_the_subscriber_example_receives_every_result(photos):
    endpoint = free_endpoint()
    example = python_example("messages.md").replace("tcp://127.0.0.1:5555", endpoint)
    with started("-c", example, program=sys.executable) as subscriber:
        assert edge("run", "--camera", photos, "--bind", endpoint, "--wait-subscribers", 1).returncode == 0
        assert subscriber.communicate(timeout=10)[0].count("IMG_") == 5


def test_the_python_example_runs(photos, tmp_path):
    shutil.copy(photos / "IMG_0.jpg", tmp_path / "leaf.jpg")
    done = edge("-c", python_example("node.md"), program=sys.executable, cwd=tmp_path)
    from_pixels, *_, from_file = done.stdout.splitlines()
    assert from_pixels.split()[0] == from_file


def test_links_lead_somewhere():
    for page in PAGES:
        for target, heading in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text()):
            headings = re.findall(r"(?m)^#+ (.*)", (page.parent / target).read_text(errors="replace"))
            assert heading in ["", *(found.lower().replace(" ", "-").strip("`") for found in headings)], (page, target)
