"""Helpers that generated code embeds. Nothing here imports the rest of unjax."""
