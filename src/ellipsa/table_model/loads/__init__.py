"""How a table's loads vary from one to the next, and whether a new one is like them."""
