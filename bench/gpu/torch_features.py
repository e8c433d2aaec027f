"""Each layer, precision and rule, in each way of calling it, beside PyTorch. Its argument is our module."""

import math
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch_peers import replayed

sys.path.append(str(Path(__file__).parents[1]))
from feature_table import Contest, print_table

FEW, SOME, MANY = 24, 20000, 400000
CALLS = (
    *(("predict", FEW), ("predict", MANY), ("step", FEW), ("step", SOME), ("step", MANY), ("backward", MANY)),
    *(("evaluate", MANY), ("fit", SOME), ("build", FEW), ("save", 1), ("load", 1), ("round trip", SOME)),
)
REPLAYED = ("predict", "step", "backward", "fit")  # the others wait for the card


def least_microseconds(repeat: Callable[[int], None]) -> float:
    def seconds(times: int) -> float:
        start = time.perf_counter()
        repeat(times)
        return (time.perf_counter() - start) / times

    seconds(1)
    times = math.ceil(0.004 / seconds(1))
    return 1e6 * min(seconds(times) for _ in range(3))


def pytorch_microseconds(contest: Contest, call: str) -> float:
    once = contest.theirs(call)
    if call in REPLAYED:
        once = replayed(call, lambda _: contest.theirs(call)(), 1).run

    def repeat(times: int) -> None:
        for _ in range(times):
            once()
        torch.cuda.synchronize()

    return least_microseconds(repeat)


def main() -> None:
    def times(name: str, call: str, rows: int) -> tuple[float, float]:
        contest = Contest(Path(sys.argv[1]), name, rows, Path(folder))
        return least_microseconds(partial(contest.ours, call)), pytorch_microseconds(contest, call)

    torch.set_default_device("cuda")
    torch.manual_seed(1)
    print(f"\n{torch.cuda.get_device_name()}: our microseconds, and the speed-up over PyTorch")
    with tempfile.TemporaryDirectory() as folder:
        print_table(CALLS, times)


if __name__ == "__main__":
    main()
