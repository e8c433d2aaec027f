"""Our batch operations beside PyTorch's."""

import sys
from collections.abc import Callable
from ctypes import c_int64, c_void_p
from functools import partial
from pathlib import Path

import numpy as np
import torch
from cases import Repeat, aligned, calls, least_microseconds, require_close
from native import Native

sys.path.append(str(Path(__file__).parents[1]))
from operation_table import operation_table

SHAPES = (
    (400, 500, 600),
    (4, 500, 600),
    (1200, 96, 1000),
    (20000, 96, 1000),
    (131072, 64, 64),
    (8192, 37, 10),
)  # as in ours.cpp
TYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "f64": torch.float64}  # likewise
MATRICES = (
    ("f32", (128, 64), False),
    ("f32", (65536, 64), False),
    ("f32", (65536, 64), True),
    ("f32", (3, 65536), True),
    ("f16", (2048, 64), False),  # few enough that their sum fits
    ("bf16", (2048, 64), False),
    ("f64", (2048, 64), False),
)


def report(label: str, ours: Repeat, theirs: Repeat, rounds: int, threads: int) -> None:
    times = least_microseconds({"ours": ours, "theirs": theirs}, rounds, threads)
    ratio = times["theirs"] / times["ours"]
    verdict = "" if ratio >= 1 else "  short"
    print(f"{label}{times['ours']:10.1f}{times['theirs']:10.1f}{ratio:7.2f}x{verdict}", flush=True)


def compare_shape(ours: Native, shape: tuple[int, int, int], rounds: int, threads: int) -> None:
    rows, inputs, outputs = shape
    random = np.random.default_rng(1)
    sizes = ((rows, inputs), (outputs, inputs), (rows, outputs), (rows, outputs))
    x, weight, dy, targets = (torch.from_numpy(aligned(random.random(size))) for size in sizes)
    labels = torch.from_numpy(random.integers(outputs, size=rows, dtype=np.int32))
    y, dx, dweight, wide_labels = (
        torch.empty_like(dy),
        torch.empty_like(x),
        torch.empty_like(weight),
        labels.long(),
    )
    operations: dict[str, Callable[[int], torch.Tensor]] = {
        "forward": lambda _: torch.mm(x, weight.T, out=y),
        "backward": lambda _: torch.mm(dy, weight, out=dx),
        "weight gradient": lambda _: torch.mm(dy.T, x, out=dweight),
        "column sums": lambda _: dy.sum(0),
        "squared error": lambda _: torch.nn.functional.mse_loss(dy, targets),
        "cross-entropy": lambda _: torch.nn.functional.cross_entropy(dy, wide_labels),
    }
    repeat = ours.library.repeat_operation
    repeat.argtypes = (c_void_p, c_void_p, c_void_p, c_int64)
    for name, theirs in operations.items():
        expected = theirs(0)
        result = torch.zeros_like(expected)
        data = (c_void_p * 6)(*(operand.data_ptr() for operand in (x, weight, dy, labels, targets, result)))
        repeat_ours = partial(repeat, name.encode(), (c_int64 * 3)(*shape), data)
        repeat_ours(1)
        require_close(f"PyTorch's {name}", expected.numpy(), result.numpy(), 1e-4)
        report(f"{name:19}{rows:7} x {inputs:3} to {outputs:4}", repeat_ours, calls(theirs), rounds, threads)


def zeros(count: int, dtype: torch.dtype) -> torch.Tensor:
    """All from NumPy, so that both libraries' operands lie on huge pages or neither's do."""
    return torch.from_numpy(aligned(np.zeros(-(-count * dtype.itemsize // 4)))).view(dtype)[:count]


def compare_matrices(
    ours: Native, element: str, size: tuple[int, int], transposed: bool, rounds: int, threads: int
) -> None:
    """The operations of ../operation_table.hpp."""
    rows, columns = size
    random = np.random.default_rng(1)
    a, b, factors, y = (
        zeros(rows * columns, TYPES[element]).view(size).copy_(torch.from_numpy(random.random(size) - 0.5))
        for _ in range(4)
    )
    if transposed:
        a, b = a.reshape(columns, rows).T, b.reshape(columns, rows).T
    operations = operation_table(a, b, factors, y)
    if columns > rows:  # the factors hold no square
        del operations["matrix x matrix"]
    layout = (c_int64 * 5)(*size, *a.stride(), list(TYPES).index(element))
    repeat = ours.library.repeat_on_matrices
    repeat.argtypes = (c_void_p, c_void_p, c_void_p, c_int64)
    for name, theirs in operations.items():
        y.zero_()
        expected = theirs(0)
        dtype = torch.int32 if name == "row_argmax" else expected.dtype
        result = zeros(expected.numel(), dtype).view(expected.shape)
        data = (c_void_p * 4)(*(operand.data_ptr() for operand in (a, b, factors, result)))
        repeat_ours = partial(repeat, name.encode(), layout, data)
        repeat_ours(1)
        # PyTorch's norms add in f32, and lose digits on a large matrix.
        require_close(f"PyTorch's {name}", expected.float().numpy(), result.float().numpy(), 1e-2)
        label = f"{name:19}{rows:7} x {columns:4}{' T' if transposed else '':2}{element:>5}"
        report(label, repeat_ours, calls(theirs), rounds, threads)


def compare_operations(ours: Native, rounds: int, threads: int) -> None:
    torch.set_num_threads(threads)
    print(f"\n{'':40}{'nnlayers':>10}{'pytorch':>10}")
    for shape in SHAPES:
        compare_shape(ours, shape, rounds, threads)
    for element, size, transposed in MATRICES:
        compare_matrices(ours, element, size, transposed, rounds, threads)
