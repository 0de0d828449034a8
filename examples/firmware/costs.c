/* Prints the instructions and the stack that each function takes on the emulated Cortex-M4. */

#include <stdio.h>

#include "boards/measure.h"
#include "robot.h"

static robot_workspace workspace;
static robot_estimate estimate;
static float observation[ROBOT_POLICY_OBSERVATION_SIZE], action[ROBOT_POLICY_ACTION_SIZE];
static const float position[2] = {1, 2}, ranges[3] = {6.3f, 7.2f, 4.1f};

static void policy(void) { robot_policy(observation, action, &workspace); }
static void start(void) { robot_start(position, &estimate, &workspace); }
static void filter(void) { robot_filter(&estimate, ranges, 0.02f, &estimate, &workspace); }

static void print(const char *name, void (*call)(void), unsigned long bound) {
    const board_cost cost = board_measure(call);
    printf("%-6s %6lu instructions, %4lu bytes of stack (at most %lu)\n", name, cost.instructions,
           cost.stack_bytes, bound);
}

int main(void) {
    for (int i = 0; i < ROBOT_POLICY_OBSERVATION_SIZE; i++) observation[i] = (float)(i % 5 - 2);
    print("policy", policy, ROBOT_POLICY_SCALAR_STACK_SIZE);
    print("start", start, ROBOT_START_SCALAR_STACK_SIZE);
    estimate.mean[2] = 0.7f; /* The sine of a heading of 0 would be too cheap. */
    print("filter", filter, ROBOT_FILTER_SCALAR_STACK_SIZE);
    return 0;
}
