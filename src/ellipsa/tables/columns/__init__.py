"""How cells become numbers: a survey of each column, the decision on its kind and spelling, and its encoding."""
