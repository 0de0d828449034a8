"""Writes the CMakeLists.txt of a library."""

_LISTS = """\
# Build this folder by itself and run ctest, or in another project:
#
#   add_subdirectory({name})
#   target_link_libraries(my_program PRIVATE {name}::{name})

cmake_minimum_required(VERSION 3.13)
project({name} LANGUAGES C)

string(COMPARE EQUAL "${{CMAKE_SOURCE_DIR}}" "${{PROJECT_SOURCE_DIR}}" is_alone)
option({macro}_BUILD_TESTS "Build the self-test of {name}, for ctest" ${{is_alone}})
option(UNJAX_SMALL_STACK "Keep large local arrays in the workspace, not on the stack" OFF)
option(UNJAX_OPENMP "Run large loops on several threads" OFF)
if(is_alone AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()

add_library({name} {kind}{name}.c)
add_library({name}::{name} ALIAS {name})
target_include_directories({name} PUBLIC "${{PROJECT_SOURCE_DIR}}")
target_compile_features({name} PUBLIC c_std_11)
if(NOT MSVC)
  target_link_libraries({name} PUBLIC m)
endif()
if(UNJAX_SMALL_STACK)
  target_compile_definitions({name} PUBLIC UNJAX_SMALL_STACK)
endif()
if(UNJAX_OPENMP)
  find_package(OpenMP REQUIRED COMPONENTS C)
  target_link_libraries({name} PRIVATE OpenMP::OpenMP_C)
endif()

# For a program that calls {name}_self_test itself.
add_library({name}_self_test STATIC EXCLUDE_FROM_ALL {name}_self_test.c)
add_library({name}::self_test ALIAS {name}_self_test)
target_link_libraries({name}_self_test PUBLIC {name})

if(CMAKE_C_COMPILER_ID MATCHES "GNU|Clang" AND NOT MSVC)
  # Fast math would give wrong results. The other flags let loops use vectors, and change no result.
  set(flags -fno-fast-math -fno-math-errno -fno-trapping-math -fopenmp-simd)
else()
  set(flags "")
endif()
target_compile_options({name} PRIVATE ${{flags}})
target_compile_options({name}_self_test PRIVATE ${{flags}})

if({macro}_BUILD_TESTS)
  enable_testing()
  add_executable({name}_run_self_test {name}_self_test.c)
  target_compile_definitions({name}_run_self_test PRIVATE {macro}_SELF_TEST_MAIN)
  target_compile_options({name}_run_self_test PRIVATE ${{flags}})
  target_link_libraries({name}_run_self_test PRIVATE {name})
  add_test(NAME {name}_self_test COMMAND {name}_run_self_test
    WORKING_DIRECTORY "${{PROJECT_SOURCE_DIR}}")
endif()
"""


def cmake_lists(name: str, is_shared: bool = False) -> str:
    """Unless it `is_shared`, BUILD_SHARED_LIBS decides. The name is an identifier."""
    return _LISTS.format(name=name, macro=name.upper(), kind="SHARED " * is_shared)
