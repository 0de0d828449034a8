"""A stage of the loop compiler."""
