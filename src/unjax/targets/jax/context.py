"""Writes the `with` statements for named scopes, XLA metadata, `compute_on` and meshes."""

from collections.abc import Iterable
from typing import Any

from unjax.source.expr import Expr, keyword, starred
from unjax.source.link import Import
from unjax.source.names import is_identifier
from unjax.targets.jax.meshes import mesh_name
from unjax.targets.python.context import Settings
from unjax.targets.python.writer import Module, Writer

METADATA = "jax.experimental.xla_metadata"


def managers(writer: Writer, settings: Settings) -> list[Expr]:
    module, heads, metadata = writer.module, [], []
    for (kind, key), value in settings.items():
        if kind == "scopes":
            heads.append(writer.call("jax.named_scope", value))
        elif kind == "mesh":
            abstract = mesh_name(module, value).attr("abstract_mesh")
            heads.append(writer.call("jax.sharding.use_abstract_mesh", abstract))
        elif kind == "compute_on":
            offload = module.imported(Import("jax.experimental.compute_on", "compute_on"))
            heads.append(writer.call(offload, value))
        else:
            metadata.append((key, value))
    if metadata:
        set_metadata = module.imported(Import(METADATA, "set_xla_metadata"))
        heads.append(set_metadata(*as_keywords(module, metadata)))
    return heads


def as_keywords(module: Module, pairs: Iterable[tuple[str, Any]]) -> list[Expr]:
    """Keyword arguments; those whose names are no identifiers go in a dictionary."""
    given = dict(pairs)
    plain = [key for key in given if is_identifier(key) and key.isascii()]
    others = {key: value for key, value in given.items() if key not in plain}
    spelled = [keyword(key, module.literal(given[key])) for key in plain]
    return spelled + ([starred(module.literal(others), double=True)] if others else [])
