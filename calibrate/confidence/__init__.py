"""Fitting what turns a bundle's outputs into verdicts."""
