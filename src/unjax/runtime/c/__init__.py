"""C helpers that generated code embeds. `targets.c.runtime` says how they are linked."""
