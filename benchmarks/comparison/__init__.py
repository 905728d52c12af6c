"""The parts of compare.py: the problems, a way to measure each sampler, and the table and plot."""
