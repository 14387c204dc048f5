import os
import time

import triton


@triton.testing.perf_report(
    triton.testing.Benchmark(
        x_names=["size"],
        x_vals=[1, 2, 3],
        line_arg="provider",
        line_vals=["ours", "theirs"],
        line_names=["Ours", "Theirs"],
        ylabel="calls/s",
        plot_name="naps",
        args={},
    )
)
def naps(size, provider):
    with open(os.environ["SET_UP_LOG"], "a") as log:  # noqa: PTH123
        print(size, provider, file=log)
    seconds = size * (0.0005 if provider == "ours" else 0.002)
    return 1000 / triton.testing.do_bench(lambda: time.sleep(seconds))


naps.run(print_data=True, show_plots=True, save_path=".")
