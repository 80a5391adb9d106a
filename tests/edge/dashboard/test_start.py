import subprocess
import sys

from alembic.script import ScriptDirectory

from edge.dashboard.database import MIGRATIONS, opened_database

OPEN_A_STORE = """
import pathlib, sys
import edge.dashboard.backup, edge.dashboard.export, edge.dashboard.service, edge.dashboard.training_set
with edge.dashboard.database.opened_database(pathlib.Path(sys.argv[1])):
    print(sorted({"alembic", "numba", "onnxruntime"} & set(sys.modules)))
"""


def test_opening_a_store_loads_neither_the_model_nor_the_migrations(tmp_path):
    with opened_database(tmp_path, create=True):
        done = subprocess.run([sys.executable, "-c", OPEN_A_STORE, tmp_path], capture_output=True, timeout=60)
    assert done.stdout.strip() == b"[]", done.stderr


def test_migrations_are_named_by_their_revisions_in_order():
    """The names alone tell whether a database is up to date."""
    revisions = [script.revision for script in ScriptDirectory(str(MIGRATIONS)).walk_revisions()]
    assert revisions[::-1] == sorted(path.name.partition("_")[0] for path in MIGRATIONS.glob("versions/*.py"))
