"""A group of benchmarks that are declared with @benchmark, as a source of cases."""
