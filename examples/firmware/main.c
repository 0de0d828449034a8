/* Tests the library on this processor, and then tracks a robot that drives in a straight line. */

#include <math.h>
#include <stdio.h>

#include "robot.h"

static robot_workspace workspace;
static robot_estimate estimate;

static void report(const char *what, size_t element, float error) {
    printf("%s, element %lu, is off by %g\n", what, (unsigned long)element, (double)error);
}

/* It stands in for a sensor. */
static void read_ranges(float time, float ranges[ROBOT_FILTER_RANGES_SIZE]) {
    static const float beacons[3][2] = {{-5, 0}, {5, -4}, {2, 6}};
    const float x = 1 + 0.5f * time, y = 2;
    for (int i = 0; i < 3; i++) ranges[i] = hypotf(beacons[i][0] - x, beacons[i][1] - y);
}

int main(void) {
    if (robot_self_test(report) != 0) return 1;

    const float position[2] = {0, 0}, dt = 0.02f;
    float ranges[ROBOT_FILTER_RANGES_SIZE], action[ROBOT_POLICY_ACTION_SIZE];
    float observation[ROBOT_POLICY_OBSERVATION_SIZE] = {0};
    robot_start(position, &estimate, &workspace);
    for (int step = 1; step <= 200; step++) {
        read_ranges((float)step * dt, ranges);
        robot_filter(&estimate, ranges, dt, &estimate, &workspace);
        for (int i = 0; i < 5; i++) observation[i] = estimate.mean[i];
        robot_policy(observation, action, &workspace);
    }
    printf("at %.1f, %.1f; first action %.3f\n", (double)estimate.mean[0],
           (double)estimate.mean[1], (double)action[0]);
    return 0;
}
