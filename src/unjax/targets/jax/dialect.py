"""What is particular to a JAX module: its constants, argument check and decorators."""

from collections.abc import Container, Mapping
from dataclasses import replace

from unjax.analysis.modes import needs_x64
from unjax.ir import Block, Const, DType, Type
from unjax.ops.effect import has_error_under_rule
from unjax.passes import eliminate_dead_code
from unjax.passes.pipelines import for_jax
from unjax.source.expr import TRUE, Expr
from unjax.targets.arguments import Special
from unjax.targets.jax import context, effect, modes, sharding, weak
from unjax.targets.jax.arguments import jax_leaf, needs_values
from unjax.targets.jax.table import RULES
from unjax.targets.jax.values import dtype_expr, typed_constant
from unjax.targets.python.context import Settings
from unjax.targets.python.results import returns_literals
from unjax.targets.python.writer import Decorators, Module, Writer


class JaxModule(Module):
    target = "jax"
    arrays = "jnp"
    extremes: Mapping[str, str] = {"max": "jax.core.max_dim", "min": "jax.core.min_dim"}
    rules = RULES
    traces_arguments = reads_shapes = defers_reads = True

    def prepare(self) -> Block:
        self.function = replace(self.function, body=eliminate_dead_code(self.function.body))
        self.x64 = needs_x64(self.function.body)
        return for_jax(self.function, self.rules, self.options.optimize)

    def dtype(self, dtype: DType) -> Expr:
        return dtype_expr(self, dtype)

    def constant(self, constant: Const) -> Expr:
        return typed_constant(self, constant)

    def leaf_layouts(self, block: Block) -> list[str | Special]:
        stays_weak = weak.weak_params(self, block)
        return [jax_leaf(param.type, param in stays_weak) for param in block.params]

    def converts_early(self, type: Type) -> bool:
        return needs_values(type)

    def as_own_arrays(self, tree: Expr) -> Expr:
        return self.tree_map()(self.lib("jnp.asarray"), tree)

    def placement(self) -> Expr:
        put = self.lib("jax.device_put")
        return self.lib("jax.enable_x64")(TRUE)(put) if self.x64 else put

    def decorators(self, block: Block) -> Decorators:
        outer = [*sharding.outer_decorators(self), *modes.x64_decorator(self)]
        settings = modes.tracing_decorators(self, block)
        stays_plain = sharding.jits_itself(block) or effect.has_bare_check(block)
        if stays_plain or has_error_under_rule(block) or returns_literals(self.function):
            self.features.add("no jit")
            return Decorators([*outer, *settings])
        return Decorators(outer, [self.lib("jax.jit"), *settings])

    def managers(self, writer: Writer, settings: Settings) -> list[Expr]:
        return context.managers(writer, settings)

    def unfinished(self, block: Block) -> Container[int]:
        return weak.weak_results(self, block)

    def tree_map(self) -> Expr:
        return self.lib("jax.tree.map")
