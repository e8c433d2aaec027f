"""Sets PyTorch's time beside each of ours. Its argument is a file of what gpu_operations printed."""

import csv
import sys
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import torch
from torch import Tensor
from torch_peers import replayed
from workloads import microseconds

sys.path.append(str(Path(__file__).parents[1]))
from operation_table import operation_table

TYPES = {"f32": torch.float32, "f16": torch.float16}
LYING = ("packed", "strided", "transposed")
TIE = 1.03  # times this close count as equal


def random_matrix(dtype: torch.dtype, rows: int, columns: int, lying: str = "packed") -> Tensor:
    """As operations.cu lays it out."""
    strides = {"packed": (columns, 1), "strided": (columns + 1, 1), "transposed": (1, rows)}[lying]
    memory = torch.empty(rows * (columns + 1), dtype=dtype, device="cuda").uniform_(-1, 1)
    return memory.as_strided((rows, columns), strides)


def peer_times(dtype: torch.dtype, rows: int, columns: int, lying: str) -> dict[str, float]:
    a, b, factors, y = (
        random_matrix(dtype, rows, columns, way) for way in (lying, lying, "packed", "packed")
    )
    table = operation_table(a, b, factors, y)
    return {name: microseconds(replayed(name, call)) for name, call in table.items()}


def cells(ours: dict[str, str], theirs: float) -> str:
    time = float(ours["microseconds"])
    mark = "**" if time > TIE * theirs else ""
    return f" {mark}{time:.1f}{mark} ({float(ours['of_copy']):.0%}) | {theirs:.1f} |"


def main() -> None:
    torch.backends.cuda.matmul.allow_tf32 = False
    print(f"\n{torch.cuda.get_device_name()}, PyTorch {torch.__version__}; microseconds in a replayed graph.")
    print("Our share of a copy's bandwidth is in brackets. Bold times are slower than PyTorch's.")
    records = csv.DictReader(Path(sys.argv[1]).read_text().splitlines())
    for (precision, rows, columns), of_shape in groupby(records, itemgetter("type", "rows", "columns")):
        theirs = {lying: peer_times(TYPES[precision], int(rows), int(columns), lying) for lying in LYING}
        print(f"\n| {rows} x {columns}, {precision} |" + "".join(f" {lying} | PyTorch |" for lying in LYING))
        print("|---|" + "--:|--:|" * len(LYING))
        for name, ours in groupby(of_shape, itemgetter("operation")):
            print(f"| {name} |" + "".join(cells(each, theirs[each["lying"]][name]) for each in ours))


if __name__ == "__main__":
    main()
