"""Each layer, precision and rule, in each way of calling it, beside PyTorch. Its argument is our module."""

import math
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch
from peer_times import in_processes
from torch_peers import replayed

sys.path.append(str(Path(__file__).parents[1]))
from feature_table import COMPILED, FEATURES, Contest, heading, print_first_calls, print_growth, row_of_times

FEW, SOME, MANY = 24, 20000, 400000
CALLS = (
    *(("predict", FEW), ("predict", MANY), ("call", FEW), ("call", MANY)),
    *(("step", FEW), ("step", SOME), ("step", MANY), ("backward", FEW), ("backward", MANY)),
    *(("evaluate", FEW), ("evaluate", MANY), ("fit", FEW), ("fit", SOME)),
    *(("build", FEW), ("save", 1), ("load", 1), ("checkpoint", FEW), ("round trip", SOME)),
)
REPLAYED = ("predict", "call", "step", "backward", "fit")  # the others wait for the card
Trial = tuple[str, str, int]  # a feature, a call and its rows

prepared: list[Callable[[], tuple[Trial, tuple[float, float]]]] = []  # in each worker


def least_microseconds(repeat: Callable[[int], None]) -> float:
    def seconds(times: int) -> float:
        start = time.perf_counter()
        repeat(times)
        return (time.perf_counter() - start) / times

    seconds(1)
    times = math.ceil(0.004 / seconds(1))
    return 1e6 * min(seconds(times) for _ in range(3))


def our_microseconds(contest: Contest, call: str) -> float:
    return least_microseconds(partial(contest.ours, call))


def pytorch_microseconds(contest: Contest, call: str, compiled: bool) -> float:
    once = contest.theirs(call, compiled)
    if call in REPLAYED:
        once = replayed(call, lambda _: contest.theirs(call, compiled)(), 1).run

    def repeat(times: int) -> None:
        for _ in range(times):
            once()
        torch.cuda.synchronize()

    return least_microseconds(repeat)


def time_trial(module: Path, folder: Path, trial: Trial) -> tuple[Trial, tuple[float, float]]:
    name, call, rows = trial
    contest = Contest(module, name, rows, folder)
    if call == "load":
        contest.ours("save", 1)
        contest.theirs("save")()
    ours = our_microseconds(contest, call)
    if call == "step":  # PyTorch's is replayed too
        ours = min(ours, our_microseconds(contest, "replayed step"))
    ways = {False, call in COMPILED}
    theirs = min(pytorch_microseconds(contest, call, compiled) for compiled in ways)
    torch.cuda.empty_cache()
    return trial, (ours, theirs)


def prepare(module: Path, folder: Path, trials: Sequence[Trial]) -> None:
    torch.set_default_device("cuda")
    torch.manual_seed(1)
    for trial in trials:
        name, call, rows = trial
        if call in COMPILED:
            Contest(module, name, rows, folder).theirs(call, compiled=True)()
            torch.cuda.empty_cache()
        prepared.append(partial(time_trial, module, folder, trial))


def time_prepared() -> list[tuple[Trial, tuple[float, float]]]:
    return [timed() for timed in prepared]


def main() -> None:
    torch.set_default_device("cuda")
    with tempfile.TemporaryDirectory() as scratch:
        module, folder = Path(sys.argv[1]), Path(scratch)
        print_first_calls(module, folder)
        print_growth(module, folder, MANY // 4, our_microseconds)
        torch.cuda.empty_cache()
        trials = [(name, call, rows) for call, rows in CALLS for name in FEATURES]
        times = dict(in_processes(trials, partial(prepare, module, folder), time_prepared))
    print(f"\n{torch.cuda.get_device_name()}: our microseconds, and the speed-up over PyTorch")
    print(heading(CALLS))
    for name in FEATURES:
        print(row_of_times(name, (times[name, call, rows] for call, rows in CALLS)))


if __name__ == "__main__":
    main()
