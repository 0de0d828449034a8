"""Python source as data: expressions, statements, names, literals, layout and helper linking."""
