"""Runs a plan: starting values, chains on threads, importance samplers and optimisation."""
