"""How far `minimize` shrinks faults in a training step: python -m benchmarks.minimize"""

import unjax
from tests.cases import faults
from tests.harness import callbacks

PLANTED = {
    "nan": faults.norm_of_zero,
    "mismatch": faults.lost_rounding,
    "crash": faults.calling(callbacks.fragile),
}


def main():
    print("| Failure | Equations | After | Runs | Lines |\n|---|---|---|---|---|")
    for failure, fault in PLANTED.items():
        step, args = faults.training_step(fault)
        small = unjax.minimize(unjax.trace(step, *args), *args, failure=failure)
        lines = len(small.source().splitlines())
        figures = failure, f"{small.original_equations:,}", small.equations, small.runs, lines
        print("|", " | ".join(map(str, figures)), "|", flush=True)


if __name__ == "__main__":
    main()
