"""The wiring behind the public functions. The `stgraph` package exports them lazily."""
