"""The parts of calibrate.py: the cases, and the ranks of simulated truths with their test."""
