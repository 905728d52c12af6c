"""From a syntax tree and its data to a graph of tables, and the analyses of that graph."""
