"""Turns a program of whole-array operations into loops over elements, for the C target.

Start at `schedule.py`, which runs the stages in order: `lower`, `transform`, `memory`.
"""
