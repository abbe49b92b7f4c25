"""Sluice's benchmark, and the writers of the model files that it and the tests run on. Start it with bench/run."""
