"""How large a text may be. Each limit is far above what real programs need."""

MAX_CHARACTERS = 100_000_000  # About 1.7 million equations.
MAX_NESTING = 48  # Jaxprs inside one another, in place or through `let`.
MAX_VALUE_NESTING = 40  # Brackets inside one parameter.
MAX_EXPANDED_EQUATIONS = 2_000_000  # With every shared jaxpr counted at each of its uses.
MAX_MISSING_VALUES = 10_000  # Constants of nested jaxprs that become parameters.
MAX_RANK = 64  # NumPy's own limit.
MAX_ELEMENTS = 1 << 56  # Sizes in bytes stay within 64 bits.
MAX_WORD = 400  # Characters in a number or a dimension.
