"""What a Pallas kernel computes, for the targets that have no device. Loaded only for a kernel.

`grids.py` runs a kernel at each point of its grid, `recipes.py` runs a recipe on the stand-ins in
`meanings.py`, and those work on the views in `parts.py`.
"""
