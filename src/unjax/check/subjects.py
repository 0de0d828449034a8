"""A program under test: its equations, its reference results, and its generated code."""

import dataclasses
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from unjax.calling import for_target
from unjax.check.closeness import Array
from unjax.errors import UnjaxError, UnjaxWarning
from unjax.ir import Block, Const, Function, Tree, Type
from unjax.read.installed import has_jax
from unjax.read.loaded import Loaded
from unjax.targets.base import Options, find_target

Flat = Callable[..., Sequence[Any]]


class Step(NamedTuple):
    """An equation, whether it is JAX's or the IR's."""

    primitive: str
    place: str
    inputs: Sequence[Hashable | Const]
    outputs: Mapping[Hashable, Type]  # Those that are arrays, and have a user.
    settings: Mapping[str, Any]  # Of a loop, under the names that the IR gives them.
    bodies: Callable[[], Sequence["Subject"]]  # The condition of a while loop comes first.


class Subject(ABC):
    reference_name: str

    def __init__(self, loaded: Loaded, target: str) -> None:
        self.loaded, self.target = loaded, target
        self.function = loaded.function(target)

    @cached_property
    def generated(self) -> Flat:
        return find_target(self.target).load(self.function, Options())

    @property
    @abstractmethod
    def reference(self) -> tuple[Flat, str]:
        """The reference, and the target whose form of arguments it takes."""

    @abstractmethod
    def steps(self) -> list[Step]: ...

    @abstractmethod
    def variables(self) -> tuple[Sequence[Hashable], Sequence[Hashable]]:
        """The parameters and the results, as `steps` refers to them."""

    @abstractmethod
    def returning(self, variables: Sequence[Hashable]) -> "Subject":
        """The same equations with other results."""

    def got(self, leaves: Sequence[Array]) -> list[Array]:
        return self._run(self.generated, self.target, leaves)

    def expected(self, leaves: Sequence[Array]) -> list[Array]:
        return self._run(*self.reference, leaves)

    def _run(self, flat: Flat, target: str, leaves: Sequence[Array]) -> list[Array]:
        """The results, and then what the references among the arguments hold."""
        types = self.function.body.param_types
        args = [for_target(x.copy() if t.ref else x, t, target) for x, t in zip(leaves, types)]
        results = list(flat(*args))
        results += [arg[...] for arg, type in zip(args, types) if type.ref]
        return [as_array(result) for result in results]


def as_array(value: Any) -> Array:
    """A key as its data; a float0 or a token as False."""
    name = str(getattr(value, "dtype", type(value).__name__))
    if name.startswith("key<"):
        import jax

        return np.asarray(jax.random.key_data(value))
    if "float0" in name or name == "Token":
        return np.zeros(getattr(value, "shape", ()), bool)
    return np.asarray(value)


class TextSubject(Subject):
    """A text cannot be run as it is, so the reference is another target."""

    @cached_property
    def reference(self) -> tuple[Flat, str]:
        failures = []
        for other in [x for x in ["jax"] * has_jax() + ["numpy", "c"] if x != self.target]:
            # Without the passes, the two sides have little in common that could be wrong in both.
            options = Options(optimize=other != "jax")
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore", UnjaxWarning)
                    flat = find_target(other).load(self.function, options)
            except UnjaxError as error:
                failures.append(str(error))
                continue
            self.reference_name = f"the {other} target, since a text has no original to run"
            return flat, other
        raise UnjaxError("no other target can serve as the reference:\n" + "\n".join(failures))

    def _of(self, block: Block) -> Subject:
        return TextSubject(Loaded.of_function(Function.flat("part", block)), self.target)

    def steps(self) -> list[Step]:
        def bodies(blocks: list[Block]) -> Callable[[], list[Subject]]:
            return lambda: [self._of(block) for block in blocks]

        used = self.function.body.use_counts()
        return [
            Step(
                eqn.op,
                eqn.origin.place,
                eqn.inputs,
                {x: x.type for x in eqn.outputs if x in used and not x.type.ref},
                eqn.attrs,
                bodies(eqn.blocks()),
            )
            for eqn in self.function.body.eqns
        ]

    def variables(self) -> tuple[Sequence[Hashable], Sequence[Hashable]]:
        return self.function.body.params, self.function.body.results

    def returning(self, variables: Sequence[Any]) -> Subject:
        body = dataclasses.replace(self.function.body, results=tuple(variables))
        function = dataclasses.replace(self.function, body=body, result=Tree.flat(len(variables)))
        return TextSubject(Loaded.of_function(function), self.target)
