"""Measures Runnel beside its peers and the disk's limits. `./dev compare` runs it."""
