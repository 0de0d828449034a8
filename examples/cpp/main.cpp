// Balances a pole on a cart with code that was written in JAX. Nothing here needs Python or XLA.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdio>

#include "controller.h"
#include "controller_jacobian.h"
#include "simulate.h"

using State = std::array<double, CONTROLLER_STATE_SIZE>;

// The functions allocate nothing. They run one after the other, so one workspace serves all three.
alignas(64) static std::byte workspace[std::max({1, CONTROLLER_WORKSPACE_SIZE,
                                                 CONTROLLER_JACOBIAN_WORKSPACE_SIZE,
                                                 SIMULATE_WORKSPACE_SIZE})];

int main() {
    const double goal = 1.0;
    State state = {0.0, 0.3, 0.0, 0.0};
    std::printf("%5s %10s %10s %10s   d force / d state\n", "step", "position", "angle", "force");
    for (int step = 0; step <= 600; step++) {
        double force;
        State jacobian, next;
        if (controller(state.data(), goal, &force, workspace) != 0 ||
            controller_jacobian(state.data(), goal, jacobian.data(), workspace) != 0 ||
            simulate(state.data(), force, next.data(), workspace) != 0) {
            return 1;
        }
        if (step % 100 == 0) {
            std::printf("%5d %10.6f %10.6f %10.6f  ", step, state[0], state[1], force);
            for (double slope : jacobian) std::printf(" %10.6f", slope);
            std::printf("\n");
        }
        state = next;
    }
}
