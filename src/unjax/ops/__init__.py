"""What each operation is: its attributes, its type rule and its effects."""
