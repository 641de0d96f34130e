"""Benchmarks of forecasts, of Cox's loss and of losses as formulas. Their peers need an environment of their own."""
