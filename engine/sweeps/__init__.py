"""Sweeps: one run repeated over a grid of settings, keeping a summary of each."""
