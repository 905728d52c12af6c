"""The updates of a sweep, the rewritings that integrate nodes out, and the plan that picks them."""
