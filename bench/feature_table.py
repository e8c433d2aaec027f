"""Each layer, precision and rule, in each way of calling it: ours, from features.cpp, and PyTorch's."""

import ctypes
import math
import os
import time
from collections.abc import Callable, Iterable, Sequence
from ctypes import c_char_p, c_int64, c_void_p
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

INPUTS, HIDDEN, WIDE, OUTPUTS, OCTAVES, FIT_BATCH = 30, 72, 1000, 5, 4, 1024  # as in features.cpp
COMPILED = ("predict", "call", "step", "backward", "evaluate", "fit")  # the calls that torch.compile changes
FUSED_ADAM = partial(torch.optim.Adam, fused=True)


class Formula(nn.Module):
    """A function of x and of what `inner` makes of x."""

    def __init__(self, function: Callable[[Tensor, Tensor], Tensor], inner: nn.Module | None = None) -> None:
        super().__init__()
        self.function, self.inner = function, inner or nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x, self.inner(x))


class Columnwise(nn.Module):
    """A function of x and of a parameter for each column."""

    def __init__(self, function: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__()
        self.function, self.values = function, nn.Parameter(torch.rand(HIDDEN))

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x, self.values)


def mlp(activation: Callable[[], nn.Module] = nn.ReLU, width: int = HIDDEN) -> nn.Module:
    first, second, last = nn.Linear(INPUTS, width), nn.Linear(width, width), nn.Linear(width, OUTPUTS)
    return nn.Sequential(first, activation(), second, activation(), last)


def around(layer: nn.Module, width: int = HIDDEN) -> nn.Module:
    return nn.Sequential(nn.Linear(INPUTS, HIDDEN), nn.ReLU(), layer, nn.Linear(width, OUTPUTS))


def encoded() -> nn.Module:
    frequencies = (math.pi * 2.0 ** torch.arange(OCTAVES)).repeat_interleave(2)
    phases = torch.tensor([0, math.pi / 2]).repeat(OCTAVES)
    encoding = Formula(lambda x, _: torch.addcmul(phases, x[..., None], frequencies).sin_().flatten(1))
    first = nn.Linear(2 * OCTAVES * INPUTS, HIDDEN)
    return nn.Sequential(encoding, first, nn.ReLU(), nn.Linear(HIDDEN, OUTPUTS))


def side_by_side(a: Tensor, b: Tensor) -> Tensor:
    return torch.cat((a, b), 1)


def first_frozen() -> nn.Module:
    model = mlp()
    next(model.children()).requires_grad_(False)
    return model


def relative_l2(y: Tensor, targets: Tensor) -> Tensor:
    return ((y - targets).square() / (y.detach().square() + 0.01)).mean()


def quartic(y: Tensor, targets: Tensor) -> Tensor:
    return (y - targets).square().square().mean()


@dataclass(frozen=True)
class Feature:
    model: Callable[[], nn.Module] = mlp
    precision: torch.dtype = torch.float32
    loss: Callable[[Tensor, Tensor], Tensor] = functional.mse_loss
    rule: Callable[..., torch.optim.Optimizer] = FUSED_ADAM
    clips: bool = False
    batches: int = 1  # that make up a step


FEATURES = {
    "Relu": Feature(),
    "f64": Feature(precision=torch.float64),
    "f16": Feature(precision=torch.float16),
    "bf16": Feature(precision=torch.bfloat16),
    "Sigmoid": Feature(partial(mlp, nn.Sigmoid)),
    "Silu": Feature(partial(mlp, nn.SiLU)),
    "Gelu": Feature(partial(mlp, nn.GELU)),
    "GeluTanh": Feature(partial(mlp, lambda: nn.GELU("tanh"))),
    "Softplus": Feature(partial(mlp, nn.Softplus)),
    "Elu": Feature(partial(mlp, nn.ELU)),
    "Sine": Feature(partial(mlp, lambda: Formula(lambda x, _: x.sin()))),
    "own activation": Feature(partial(mlp, nn.Softsign)),
    "LayerNorm": Feature(lambda: around(nn.LayerNorm(HIDDEN))),
    "BatchNorm": Feature(lambda: around(nn.BatchNorm1d(HIDDEN))),
    "Bias": Feature(lambda: around(Columnwise(torch.add))),
    "own layer": Feature(lambda: around(Columnwise(torch.mul))),
    "Dropout": Feature(lambda: around(nn.Dropout())),
    "Prelu": Feature(lambda: around(nn.PReLU())),
    "Softmax": Feature(lambda: around(nn.Softmax(1))),
    "Residual": Feature(lambda: around(Formula(torch.add, nn.Linear(HIDDEN, HIDDEN)))),
    "Concat": Feature(lambda: around(Formula(side_by_side, nn.Linear(HIDDEN, HIDDEN)), 2 * HIDDEN)),
    "FrequencyEncoding": Feature(encoded),
    "wide": Feature(partial(mlp, width=WIDE)),
    "Huber, Sgd": Feature(loss=functional.huber_loss, rule=partial(torch.optim.SGD, fused=True)),
    "BCE, RmsProp": Feature(
        loss=functional.binary_cross_entropy_with_logits, rule=partial(torch.optim.RMSprop, foreach=True)
    ),
    "L1, Adagrad": Feature(loss=functional.l1_loss, rule=partial(torch.optim.Adagrad, foreach=True)),
    "RelativeL2, AdamW": Feature(loss=relative_l2, rule=partial(torch.optim.AdamW, fused=True)),
    "own loss": Feature(loss=quartic),
    "clipping": Feature(clips=True),
    "schedule": Feature(),  # PyTorch is spared its scheduler, which a graph cannot replay
    "frozen": Feature(first_frozen),
    "accumulation": Feature(batches=4),
}


class Data(ctypes.Structure):
    _fields_ = (
        ("rows", c_int64),
        ("x", c_void_p),
        ("targets", c_void_p),
        ("y", c_void_p),
        ("path", c_char_p),
    )


class Pytorch:
    """The calls of features.cpp."""

    def __init__(self, feature: Feature, model: nn.Module, x: Tensor, targets: Tensor, path: Path) -> None:
        self.feature, self.path, self.given_x = feature, path, x
        self.model = model.to(feature.precision)
        self.x, self.targets = x.to(feature.precision), targets.to(feature.precision)
        with torch.device("cpu"):  # where Adagrad must count its steps, or no graph can capture it
            self.loss, self.rule = feature.loss, feature.rule(model.parameters())
        for group in self.rule.param_groups:
            group["capturable"] = x.is_cuda

    def outputs(self, x: Tensor) -> Tensor:
        y: Tensor = self.model(x)
        return y

    def mean_loss(self, x: Tensor, targets: Tensor) -> Tensor:
        return self.loss(self.model(x), targets)

    def predict(self) -> Tensor:
        with torch.inference_mode():
            return self.outputs(self.x)

    sample = call = predict

    def step(self) -> None:
        self.update(
            zip(self.x.chunk(self.feature.batches), self.targets.chunk(self.feature.batches), strict=True)
        )

    def update(self, batches: Iterable[tuple[Tensor, Tensor]]) -> None:
        self.rule.zero_grad()
        for x, targets in batches:
            self.mean_loss(x, targets).backward()
        if self.feature.clips:
            nn.utils.clip_grad_value_(self.model.parameters(), 1, foreach=True)
            nn.utils.clip_grad_norm_(self.model.parameters(), 1, foreach=True)
        self.rule.step()

    def backward(self) -> None:
        self.outputs(self.x.detach().requires_grad_()).backward(self.targets)

    def evaluate(self) -> None:
        with torch.inference_mode():
            self.mean_loss(self.x, self.targets).item()

    def fit(self) -> None:
        for run in torch.randperm(len(self.x)).split(FIT_BATCH * self.feature.batches):
            self.update((self.x[rows], self.targets[rows]) for rows in run.split(FIT_BATCH))

    def build(self) -> None:
        with torch.inference_mode():
            self.feature.model().to(self.feature.precision).eval()(self.x)

    def write(self, writer: Callable[[Path], None]) -> None:
        """Durably, as ours does."""
        draft = self.path.with_suffix(".draft")
        writer(draft)
        flush(draft)
        draft.replace(self.path)
        flush(self.path.parent)

    def save(self) -> None:
        self.write(partial(safetensors.torch.save_file, self.model.state_dict()))

    def checkpoint(self) -> None:
        if not self.rule.state:  # it has moments only after a step
            self.step()
        self.write(partial(torch.save, (self.model.state_dict(), self.rule.state_dict())))
        weights, moments = torch.load(self.path)
        self.model.load_state_dict(weights)
        self.rule.load_state_dict(moments)

    def load(self) -> None:
        self.model.load_state_dict(safetensors.torch.load_file(self.path))

    def round_trip(self) -> None:
        self.given_x.to("cpu", copy=True).to(self.x.device, copy=True)


class CompiledPytorch(Pytorch):
    torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = 1000
    outputs = torch.compile(Pytorch.outputs, fullgraph=True, dynamic=False)
    mean_loss = torch.compile(Pytorch.mean_loss, fullgraph=True, dynamic=False)


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)


class Contest:
    """Our network and PyTorch's, with the same weights and data, on PyTorch's default device."""

    def __init__(self, module: Path, name: str, rows: int, folder: Path) -> None:
        feature = FEATURES[name]
        model = feature.model().eval()
        flat = nn.utils.parameters_to_vector(model.parameters()).double().cpu()
        real = torch.promote_types(feature.precision, torch.float32)
        x, targets, y = self.batches = [torch.rand(rows, n, dtype=real) for n in (INPUTS, OUTPUTS, OUTPUTS)]
        path = bytes(folder / "ours.safetensors")
        self.data = Data(rows, x.data_ptr(), targets.data_ptr(), y.data_ptr(), path)
        self.pytorch, self.compiled = (
            kind(feature, model, x, targets, folder / "theirs") for kind in (Pytorch, CompiledPytorch)
        )

        start = time.perf_counter()
        self.library = ctypes.CDLL(str(module.resolve()))
        self.library.create.restype = c_void_p
        self.handle = c_void_p(self.library.create(name.encode(), c_void_p(flat.data_ptr())))
        self.ours("predict", 1)
        middle = time.perf_counter()
        wanted = self.pytorch.predict().float()
        self.first_seconds = (middle - start, time.perf_counter() - middle)

        bound = (5e-2 if feature.precision.itemsize == 2 else 1e-4) * wanted.abs().max().item()
        if not (y - wanted).abs().max() <= bound:
            raise SystemExit(f"PyTorch's {name} disagrees with nnlayers")

    def __del__(self) -> None:
        self.library.destroy(self.handle)

    def ours(self, call: str, times: int) -> None:
        """Waits for the device."""
        self.library.repeat(self.handle, call.encode(), ctypes.byref(self.data), c_int64(times))

    def theirs(self, call: str, compiled: bool = False) -> Callable[[], object]:
        pytorch = self.compiled if compiled else self.pytorch
        pytorch.model.train(call in ("step", "backward", "fit"))
        method: Callable[[], object] = getattr(pytorch, call.replace(" ", "_"))
        return method


def print_first_calls(module: Path, folder: Path) -> None:
    """Must come before any other use of either library. Ours includes loading it and building the network."""
    contest = Contest(module, "Relu", 24, folder)
    start = time.perf_counter()
    contest.ours("step", 1)
    middle = time.perf_counter()
    contest.theirs("step")()
    steps = (middle - start, time.perf_counter() - middle)
    for call, (ours, theirs) in (("predict", contest.first_seconds), ("step", steps)):
        print(f"A process's first {call}: ours {1e3 * ours:.2f} ms, PyTorch {1e3 * theirs:.2f} ms")


def table_row(name: str, cells: Iterable[str]) -> str:
    return f"{name:18}" + "".join(f"{cell:>18}" for cell in cells)


def heading(calls: Sequence[tuple[str, int]]) -> str:
    return table_row("", (f"{call} {rows}" for call, rows in calls))


def row_of_times(name: str, times: Iterable[tuple[float, float]]) -> str:
    """Each pair is our microseconds and PyTorch's."""
    return table_row(name, (f"{ours:.4g} ({theirs / ours:.2f})" for ours, theirs in times))


def print_growth(module: Path, folder: Path, rows: int, timed: Callable[[Contest, str], float]) -> None:
    calls = ("predict", "step", "backward", "evaluate", "fit", "round trip")
    print(f"\nOur time on {10 * rows} rows over that on {rows}\n" + table_row("", calls))
    for name in FEATURES:
        small, large = (Contest(module, name, count, folder) for count in (rows, 10 * rows))
        factors = (timed(large, call) / timed(small, call) for call in calls)
        print(table_row(name, (f"{factor:.1f}" for factor in factors)), flush=True)
