"""The benchmarks: Larder and its peers take turns at the same work. `make bench` runs them."""
