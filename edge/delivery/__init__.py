"""Store and forward: records reach the dashboard once, whatever fails on the way."""
