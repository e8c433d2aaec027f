"""Times nnlayers beside its peers on one GPU, and prints a Markdown table."""

import argparse
import csv
import json
import os
import subprocess
import time
from itertools import pairwise
from pathlib import Path
from statistics import geometric_mean

from charts import Call, draw_all
from peer_times import FAMILIES, Timing, time_family
from workloads import Case, all_cases

PRECISIONS = {"half": ("f16", "bf16"), "f32": ("f32",)}


def run_ours(build: Path, calls: list[Call]) -> list[tuple[float, int]]:
    """Microseconds and bytes of working memory. The program first checks each result against the CPU."""
    lines = "".join(" ".join(map(str, call)) + "\n" for call in calls)
    output = subprocess.check_output(build / "bench/gpu/gpu_networks", input=lines, text=True)
    return [(float(words[-2]), int(words[-1])) for words in map(str.split, output.splitlines())]


def recorded(cases: list[Case]) -> list[Timing]:
    """tiny-cuda-nn 2.0 in its fastest mode on an H100. No package has it, so it is not run here."""
    with Path(__file__).with_name("recorded.csv").open() as file:
        times = {tuple(row[:-1]): row[-1] for row in csv.reader(file)}
    keys = {case: (case.network, case.mode, case.precision, str(case.rows)) for case in cases}
    return [
        (case, "tiny-cuda-nn (recorded)", float(times[key])) for case, key in keys.items() if key in times
    ]


def floor(case: Case, costs: dict[str, float]) -> float:
    """The longest of the arithmetic, one pass over memory, and one launch."""
    weights = [i * o for i, o in pairwise(case.layers)]
    parameters, inputs, outputs = sum(weights) + sum(case.layers[1:]), case.layers[0], case.layers[-1]
    terms, floats = sum(weights), case.rows * (inputs + outputs) + parameters
    if case.mode == "train":  # no gradient at the input; Adam reads and writes weights and two moments
        terms = 3 * terms - weights[0]
        floats = case.rows * (inputs + (outputs if case.loss == "Mse" else 1)) + 6 * parameters
    return max(2 * case.rows * terms * costs[case.precision], 4 * floats * costs["byte"], 1)


def compare(build: Path, cases: list[Case], families: list[str]) -> None:
    rows = [(case, precision) for case in cases for precision in PRECISIONS[case.precision]]
    ours = run_ours(build, [(case.network, precision, case.mode, case.rows) for case, precision in rows])
    timings = [timing for family in families for timing in time_family(family, cases)]

    import torch
    import torch_peers

    costs = torch_peers.ceilings()
    if "H100" in torch.cuda.get_device_name():
        timings += recorded(cases)
    print(f"\n{torch.cuda.get_device_name()}; microseconds for a call\n")
    print(
        "| Network | Call | Rows | Type | Ours | Best peer | Its time | Ratio | Floor | Target | Met | MB |"
    )
    print("|---|---|--:|---|--:|---|--:|--:|--:|--:|---|--:|")
    speed_ups: dict[str, list[float]] = {}
    for (case, precision), (our_time, working_bytes) in zip(rows, ours, strict=True):
        best, peer = min((time, name) for timed, name, time in timings if timed == case)
        least = floor(case, costs)
        target = max(best / 2, min(1.15 * least, best))
        speed_ups.setdefault(case.mode, []).append(best / our_time)
        print(
            f"| {case.network} | {case.mode} | {case.rows:,} | {precision} | {our_time:.1f} | {peer} "
            f"| {best:.1f} | {best / our_time:.2f} | {least:.1f} | {target:.1f} "
            f"| {'yes' if our_time <= 1.03 * target else 'no'} | {working_bytes / 1e6:.0f} |"
        )
    for mode, ratios in speed_ups.items():
        print(f"\nGeometric mean of the speed-ups, {mode}: {geometric_mean(ratios):.2f}")


def compare_fit(build: Path, cases: list[Case]) -> None:
    """On small batches, `fit` can make many steps in one launch."""
    small = [case for case in cases if case.mode == "train" and case.precision == "f32" and case.rows <= 512]
    print("\n| Network | Rows | step | A step of fit |\n|---|--:|--:|--:|")
    for case in small:
        calls = [(case.network, "f32", mode, case.rows) for mode in ("train", "fit")]
        (step, _), (fit, _) = run_ours(build, calls)
        print(f"| {case.network} | {case.rows} | {step:.1f} | {fit:.1f} |")


def report_compilation(build: Path, target: str) -> None:
    entries = json.loads((build / "compile_commands.json").read_text())
    entry = next(each for each in entries if f"/{target}.dir/" in each["command"])
    start = time.perf_counter()
    process = subprocess.Popen(entry["command"], shell=True, cwd=entry["directory"])
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"{target} did not compile")
    seconds, architectures = time.perf_counter() - start, entry["command"].count("--generate-code")
    print(f"\n{target}, {architectures} architecture(s): {seconds:.0f} s and {usage.ru_maxrss / 1e6:.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("--only", nargs="+", help="networks; leaves out the charts and the compile time")
    parser.add_argument("--peers", nargs="+", choices=FAMILIES, default=FAMILIES)
    options = parser.parse_args()
    cases = [case for case in all_cases() if not options.only or case.network in options.only]
    compare(options.build, cases, options.peers)
    compare_fit(options.build, cases)
    if not options.only:
        draw_all(options.build, lambda calls: [time for time, _ in run_ours(options.build, calls)])
        for target in ("gpu_training", "gpu_deep128_f16"):
            report_compilation(options.build, target)


if __name__ == "__main__":
    main()
