"""An existing benchmark script as a source of cases: each of its calls of a timer is one."""
