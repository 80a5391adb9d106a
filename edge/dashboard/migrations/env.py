"""Alembic runs this, on the connection that `edge.dashboard.database` hands it."""

from alembic import context

from edge.dashboard.schema import metadata

context.configure(context.config.attributes["connection"], target_metadata=metadata, render_as_batch=True)
context.run_migrations()
