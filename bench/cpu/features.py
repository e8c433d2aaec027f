"""Each layer, precision and rule, through each way of calling it, beside PyTorch."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import torch
from cases import Repeat, calls, least_microseconds

sys.path.append(str(Path(__file__).parents[1]))
from feature_table import Contest, print_table

FEW, MANY = 24, 20000
CALLS = (
    *(("predict", FEW), ("predict", MANY), ("step", FEW), ("step", MANY), ("backward", MANY)),
    *(("evaluate", MANY), ("fit", MANY), ("sample", 1), ("build", FEW), ("save", 1), ("load", 1)),
)


def compare_features(modules: Path, threads: int) -> None:
    def times(name: str, call: str, rows: int) -> tuple[float, float]:
        contest = Contest(modules / "features.so", name, rows, Path(folder))
        theirs = contest.theirs(call)
        repeats: dict[str, Repeat] = {
            "ours": partial(contest.ours, call),
            "theirs": calls(lambda _: theirs()),
        }
        least = least_microseconds(repeats, 3, threads)
        return least["ours"], least["theirs"]

    torch.set_num_threads(threads)
    torch.manual_seed(1)
    print("\nOur microseconds, and the speed-up over eager PyTorch")
    with tempfile.TemporaryDirectory() as folder:
        print_table(CALLS, times)
