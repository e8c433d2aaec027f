"""PyTorch's form of each operation in operation_table.hpp, for the benchmarks of both devices."""

from collections.abc import Callable

import torch
from torch import Tensor


def operation_table(a: Tensor, b: Tensor, factors: Tensor, y: Tensor) -> dict[str, Callable[[int], Tensor]]:
    """All four have one size, and the last two are packed. A call ignores its argument, the turn."""
    rows, columns = a.shape
    transposed = a.T.is_contiguous()
    row, column, square = factors[0], factors.ravel()[:rows], factors[:columns]
    narrow = y.to(torch.bfloat16, copy=True)
    return {
        "fill": lambda _: y.fill_(1),
        "add": lambda _: torch.add(a, b, out=y),
        "subtract": lambda _: torch.sub(a, b, out=y),
        "multiply": lambda _: torch.mul(a, b, out=y),
        "scale": lambda _: torch.mul(a, 3, out=y),
        "axpy": lambda _: torch.add(b, a, alpha=3, out=y),
        "add_bias": lambda _: torch.add(a, row, out=y),
        "hypot": lambda _: torch.hypot(a, b, out=y),
        "relu": lambda _: torch.clamp_min(a, 0, out=y),
        "gelu": lambda _: torch.ops.aten.gelu.out(a, out=y),
        "softmax": lambda _: torch.softmax(a, 1, out=y),
        "layer_norm": lambda _: torch.nn.functional.layer_norm(a, [columns], row, row),
        "convert to bf16": lambda _: narrow.copy_(a),
        "sum_of_magnitudes": lambda _: torch.linalg.vector_norm(a, 1),
        "dot": lambda _: (
            torch.dot(a.T.ravel(), b.T.ravel()) if transposed else torch.dot(a.ravel(), b.ravel())
        ),
        "norm": lambda _: torch.linalg.vector_norm(a),
        "largest magnitude": lambda _: a.abs().argmax(),
        "smallest magnitude": lambda _: a.abs().argmin(),
        "row_argmax": lambda _: a.argmax(1),
        "outer": lambda _: torch.outer(column, row, out=y),
        "add_outer": lambda _: y.addr_(column, row, beta=0.5, alpha=3),
        "matrix x column": lambda _: torch.mv(a, row),
        "row x matrix": lambda _: column @ a,
        "matrix x matrix": lambda _: torch.mm(a, square, out=y),
    }
