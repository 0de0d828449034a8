"""The JAX target's passes, constants, entry check and decorators."""

from unjax.ir import Block, Const, DType, Type
from unjax.passes import eliminate_dead_code, simplify
from unjax.passes.idioms import apply_idioms
from unjax.source.expr import Expr
from unjax.targets.arguments import Special
from unjax.targets.jax import context, effect, library, modes, sharding, varying, weak
from unjax.targets.jax.annotated import pin_annotated
from unjax.targets.jax.arguments import jax_leaf, needs_values
from unjax.targets.jax.table import RULES
from unjax.targets.jax.values import dtype_expr, typed_constant
from unjax.targets.python.calls import worth_a_function
from unjax.targets.python.collective import recognize_means
from unjax.targets.python.context import Settings
from unjax.targets.python.dialect import Dialect
from unjax.targets.python.module import Module
from unjax.targets.python.writer import Writer


class JaxDialect(Dialect):
    name = "jax"
    arrays = "jnp"
    rules = RULES

    def prepare(self, module: Module) -> Block:
        block = sharding.place_inputs(module.function)
        module.x64 = modes.needs_x64(block)
        if not module.options.optimize:
            return eliminate_dead_code(pin_annotated(block))
        block = pin_annotated(library.recognize_calls(module, block))
        block = simplify(varying.mark_varying(block), worth_a_function(block))
        block = recognize_means(varying.settle_varying(block))
        return apply_idioms(block, self.rules, narrows_indices=True)

    def dtype(self, module: Module, dtype: DType) -> Expr:
        return dtype_expr(module, dtype)

    def constant(self, module: Module, constant: Const) -> Expr:
        return typed_constant(module, constant)

    def leaf_layouts(self, module: Module, block: Block) -> list[str | Special]:
        stays_weak = weak.weak_params(module, block)
        return [jax_leaf(param.type, param in stays_weak) for param in block.params]

    def converts_early(self, type: Type) -> bool:
        return needs_values(type)

    def decorators(self, module: Module, block: Block) -> list[Expr]:
        jit = (
            None
            if sharding.jits_itself(block) or effect.has_bare_check(block)
            else module.lib("jax.jit")
        )
        return [*sharding.outer_decorators(module), *modes.decorators(module, block, jit)]

    def managers(self, writer: Writer, settings: Settings) -> list[Expr]:
        return context.managers(writer, settings)

    def results(self, writer: Writer, block: Block) -> list[Expr]:
        return weak.results(writer, block)
