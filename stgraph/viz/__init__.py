"""Animations and the run report."""
