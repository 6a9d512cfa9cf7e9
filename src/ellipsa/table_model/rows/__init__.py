"""How unusual a whole row is: its score, its p-value and its reason."""
