"""Flies a quadrotor to a goal with IPOPT, on C from the JAX model and on CasADi's own model.

    python -m examples.optimal_control.solve

It needs casadi, CMake and a C compiler.
"""

import subprocess
import tempfile
from pathlib import Path

import casadi
import jax
import numpy as np

import unjax
from examples.optimal_control import quadrotor
from examples.optimal_control.quadrotor import STATES, UNKNOWNS

GOAL = [1.0, 0.5, 0.5] + [0.0] * (STATES - 3)


def built(folder):
    """The constraints as a CasADi function that runs the generated C."""
    with jax.enable_x64(True):
        program = unjax.trace(quadrotor.defects, np.zeros(UNKNOWNS))
    unjax.save_library(folder, {"defects": program}, casadi=True)
    for arguments in (["-S", folder, "-B", folder / "build"], ["--build", folder / "build"]):
        subprocess.run(["cmake", *arguments], check=True, stdout=subprocess.DEVNULL)
    (library,) = (folder / "build").glob(f"lib{folder.name}.*")
    return casadi.external("defects", str(library))


def solve(defects):
    """From rest to rest with the least effort. IPOPT takes exact Hessians unless told otherwise."""
    w = casadi.MX.sym("w", UNKNOWNS)
    problem = {"x": w, "f": casadi.sumsqr(w), "g": defects(w)}
    solver = casadi.nlpsol(
        "solver", "ipopt", problem, {"print_time": False, "ipopt": {"print_level": 0, "sb": "yes"}}
    )
    low, high = np.full(UNKNOWNS, -np.inf), np.full(UNKNOWNS, np.inf)
    low[:STATES] = high[:STATES] = 0
    low[-STATES:] = high[-STATES:] = GOAL
    hovering = np.resize([0] * STATES + [9.81 / 4] * quadrotor.CONTROLS, UNKNOWNS)
    solution = solver(x0=hovering, lbx=low, ubx=high, lbg=0, ubg=0)
    return solution["x"].full().ravel(), solver


def main():
    with tempfile.TemporaryDirectory() as folder:
        ours = solve(built(Path(folder) / "flight"))
    theirs = solve(quadrotor.casadi_functions()[0])
    for name, (w, solver) in {"unjax": ours, "CasADi": theirs}.items():
        stats = solver.stats()
        print(f"{name}: {stats['return_status']} in {stats['iter_count']} steps, cost {w @ w:.6f}")
    print(f"The solutions differ by {abs(ours[0] - theirs[0]).max():.0e}.")
    return ours, theirs


if __name__ == "__main__":
    main()
