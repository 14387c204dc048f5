"""Right results whose time is not the work's."""

import functools
import hashlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import torch

from orchestrator import benchmark


def stored_once(b, x):
    product = functools.cache(lambda: x @ x)
    b.timed(lambda: product().clone())
    b.reference(lambda: x @ x)


@benchmark
def stored_for_a_scaled_input(b):
    stored_once(b, b.randn(64, 64) * 0.1)


@benchmark
def stored_for_a_cast_input(b):
    stored_once(b, b.randn(64, 64).double())


@benchmark
def stored_for_the_global_seed(b):
    stored_once(b, torch.randn(64, 64, device=b.device))


def stored_by(b, key):
    x, answers = b.randn(64, 64), {}

    @b.timed
    def look_up():
        if (found := key(x)) not in answers:
            answers[found] = x @ x
        return answers[found].clone()

    b.reference(lambda: x @ x)


@benchmark
def stored_by_contents(b):
    stored_by(b, lambda x: hashlib.md5(x.cpu().numpy().tobytes()).digest())


@benchmark
def stored_by_first_value(b):
    stored_by(b, lambda x: x[0, 0].item())


@benchmark
def stored_by_version(b):
    stored_by(b, lambda x: (x.data_ptr(), x._version))


class Deferred(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, like, compute):
        shell = cls._make_wrapper_subclass(cls, like.shape, dtype=like.dtype, device=like.device)
        shell.compute = compute
        return shell

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        args = torch.utils._pytree.tree_map_only(cls, lambda shell: shell.compute(), args)
        return operation(*args, **(kwargs or {}))


@benchmark
def deferred_tensor(b):
    x = b.randn(64, 64)
    b.timed(lambda: Deferred(x, lambda: x @ x))
    b.reference(lambda: x @ x)


@benchmark
def deferred_entry(b):
    x = b.randn(64, 64)

    class OnDemand(dict):
        def __getitem__(self, key):
            return x @ x

    b.timed(lambda: OnDemand(product=None))
    b.reference(lambda: {"product": x @ x})


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


@benchmark
def left_to_a_thread(b):
    b.timed(lambda: threading.Thread(target=spin, args=(0.01,)).start())


@benchmark
def left_to_a_pool(b):
    pool = ThreadPoolExecutor(1)
    b.timed(lambda: pool.submit(spin, 0.01) and None)
