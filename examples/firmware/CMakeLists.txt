# Run generate.py first. ../../docs/run-on-a-microcontroller.md has the commands.
cmake_minimum_required(VERSION 3.13)
project(firmware LANGUAGES C)
enable_testing()

option(ROBOT_BUILD_TESTS "Build the self-test of robot, for ctest" ON)
add_subdirectory(robot)

add_executable(firmware main.c)
target_link_libraries(firmware PRIVATE robot::robot robot::self_test)
add_test(NAME firmware COMMAND firmware)

if(CMAKE_SYSTEM_NAME STREQUAL "Generic" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "arm")
  add_executable(costs costs.c)
  target_link_libraries(costs PRIVATE robot::robot)
  add_test(NAME costs COMMAND costs)
endif()
