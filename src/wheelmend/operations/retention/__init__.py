"""Retention: a withdrawal of old versions."""
