"""Benchmarks of forecasts, of Cox's loss and of custom losses. Their peers need a separate Python environment."""
