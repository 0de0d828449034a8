"""The second stage: passes that rewrite loop nests to run faster.

Where a pass has a choice, `_is_legal` says whether the rewrite keeps the meaning, and a function
with "pay" in its name says, from the thresholds in `tuning`, whether it is worth making.
"""
