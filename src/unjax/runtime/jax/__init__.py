"""Helpers that generated JAX code embeds."""
