"""Each layer, precision and rule, through each way of calling it, beside PyTorch."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import torch
from cases import Repeat, calls, least_microseconds

sys.path.append(str(Path(__file__).parents[1]))
from feature_table import COMPILED, FEATURES, Contest, heading, print_first_calls, print_growth, row_of_times

FEW, MANY = 24, 20000
CALLS = (
    *(("predict", FEW), ("predict", MANY), ("call", FEW), ("call", MANY), ("step", FEW), ("step", MANY)),
    *(
        ("backward", FEW),
        ("backward", MANY),
        ("evaluate", FEW),
        ("evaluate", MANY),
        ("fit", FEW),
        ("fit", MANY),
    ),
    *(("sample", 1), ("build", FEW), ("save", 1), ("load", 1), ("checkpoint", FEW), ("round trip", MANY)),
)


def compare_features(modules: Path, threads: int) -> None:
    def times(name: str, call: str, rows: int) -> tuple[float, float]:
        contest = Contest(module, name, rows, folder)

        def theirs(compiled: bool) -> Repeat:
            once = contest.theirs(call, compiled)
            once()
            return calls(lambda _: once())

        repeats: dict[str, Repeat] = {"ours": partial(contest.ours, call), "eager": theirs(False)}
        if call in COMPILED:
            repeats["compiled"] = theirs(True)
        least = least_microseconds(repeats, 3, threads)
        return least.pop("ours"), min(least.values())

    def our_time(contest: Contest, call: str) -> float:
        return least_microseconds({"ours": partial(contest.ours, call)}, 3, threads)["ours"]

    torch.set_num_threads(threads)
    torch.manual_seed(1)
    with tempfile.TemporaryDirectory() as scratch:
        module, folder = modules / "features.so", Path(scratch)
        print_first_calls(module, folder)
        print("\nOur microseconds, and the speed-up over PyTorch\n" + heading(CALLS))
        for name in FEATURES:
            print(row_of_times(name, (times(name, call, rows) for call, rows in CALLS)), flush=True)
        print_growth(module, folder, MANY // 10, our_time)
