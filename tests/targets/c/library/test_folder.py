"""The files of a library: CMake, saving again, and names that are refused."""

import jax.numpy as jnp
import pytest

import unjax
from tests.targets.c.library.building import require, saved, succeed

PROJECT = """\
cmake_minimum_required(VERSION 3.13)
project(both LANGUAGES C)
enable_testing()
add_subdirectory(left)
add_subdirectory(right)
add_executable(both main.c)
target_link_libraries(both PRIVATE left::left right::self_test)
"""
MAIN = """\
#include <stdio.h>
#include "left.h"
#include "right.h"
int main(void) {
    left_state a = {{1, 2}};
    right_state b = {{3, 4}};
    left_step(&a, &a, NULL);
    right_step(&b, &b, NULL);
    printf("%g %g %d", a.x[1], b.x[1], right_self_test(NULL));
}
"""


def program(factor=2):
    return unjax.trace(lambda state: {"x": factor * state["x"]}, {"x": jnp.ones(2)})


def test_two_libraries_in_one_project(tmp_path):
    require("cmake")
    folder = tmp_path / "a project"
    unjax.save_library(folder / "left", {"step": program(2)})
    unjax.save_library(str(folder / "right") + "/", {"step": program(10)})
    (folder / "CMakeLists.txt").write_text(PROJECT)
    (folder / "main.c").write_text(MAIN)
    options = ["-DLEFT_BUILD_TESTS=ON", "-DCMAKE_C_FLAGS=-Ofast", "-DUNJAX_SMALL_STACK=ON"]
    succeed(["cmake", "-S", ".", "-B", "build", *options], folder)
    succeed(["cmake", "--build", "build"], folder)
    assert succeed(["build/both"], folder) == "4 40 0"
    assert "0 tests failed out of 1" in succeed(["ctest"], folder / "build")


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_saving_again(tmp_path):
    first = contents(saved(tmp_path, {"step": program(2)}))
    assert sorted(first) == ["CMakeLists.txt", "lib.c", "lib.h", "lib_self_test.c"]
    assert contents(saved(tmp_path, {"step": program(3)}))["lib.c"] != first["lib.c"]
    assert contents(saved(tmp_path, {"step": program(2)})) == first


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("CMakeLists.txt", lambda text: "project(mine)\n"),
        ("CMakeLists.txt", lambda text: text + "add_executable(mine mine.c)\n"),
        ("lib.h", lambda text: "int mine(void);\n"),
    ],
)
def test_no_file_of_the_users_is_replaced(tmp_path, name, change):
    folder = saved(tmp_path, {"step": program(2)})
    (folder / name).write_text(change((folder / name).read_text()))
    before = contents(folder)
    with pytest.raises(unjax.UnjaxError, match=f"would replace .*{name}, which unjax did not"):
        saved(tmp_path, {"step": program(3)})
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("folder", "keys", "message"),
    [
        ("my-robot", ["f"], "name 'my-robot' starts every symbol.* as in 'my_robot'"),
        ("2d", ["f"], "name '2d' starts every symbol"),
        ("uj", ["f"], "name 'uj' starts every symbol"),
        ("math", ["f"], "the system has one of that name.* 'my_math'"),
        ("robot", ["left arm"], "key 'left arm' cannot name a function.* as in 'left_arm'"),
        ("robot", [3], "key 3 cannot name a function"),
        ("static", ["assert"], "C does not allow 'static_assert'"),
        ("robot", ["self_test"], "clashes with the library's own robot_self_test"),
        ("robot", ["step", "Step"], "key 'Step' needs .* clashes with robot_step, of the key"),
        ("robot", ["f_workspace_size", "f"], "key 'f' needs the name robot_f_workspace_size"),
        ("robot", [], "a dictionary of programs, with at least one"),
    ],
)
def test_names_that_are_refused(tmp_path, folder, keys, message):
    with pytest.raises(unjax.UnjaxError, match=message):
        unjax.save_library(tmp_path / folder, dict.fromkeys(keys, program()))
    assert not list(tmp_path.iterdir())


def test_other_mistakes(tmp_path):
    with pytest.raises(unjax.UnjaxError, match="for the key 'f': expected a program, not a"):
        saved(tmp_path, {"f": jnp.sin})
    with pytest.raises(unjax.UnsupportedPrimitiveError, match="eig"):
        saved(tmp_path, {"f": program(), "g": unjax.trace(jnp.linalg.eigvals, jnp.eye(3))})
    (tmp_path / "lib").write_text("")
    with pytest.raises(unjax.UnjaxError, match="it is no folder"):
        saved(tmp_path, {"f": program()})
