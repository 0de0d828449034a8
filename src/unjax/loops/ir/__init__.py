"""The loop IR: scalar expressions, the statements and loops around them, and ways to query both."""
