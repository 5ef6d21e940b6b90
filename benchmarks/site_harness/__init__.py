"""A real server with a simulated tournament, on loopback, for the benchmarks and tests of the site."""
