"""The recipe of examples/image in PyTorch, in f32, to compare its PSNR with."""

import argparse
import math
from pathlib import Path

import numpy as np
import torch
from PIL import Image

OCTAVES = 10
WIDTH = 64
BATCH_SIZE = 1024


def encoded_positions(width: int, height: int) -> torch.Tensor:
    rows, columns = np.divmod(np.arange(width * height), width)
    centres = (np.stack([columns, rows], axis=1) + 0.5) / max(width, height)
    angles = centres[:, :, None] * np.pi * 2.0 ** np.arange(OCTAVES)
    waves = np.stack([np.sin(angles), np.cos(angles)], axis=-1)
    return torch.tensor(waves.reshape(width * height, -1), dtype=torch.float32)


def fit(x: torch.Tensor, colours: torch.Tensor, epochs: int) -> torch.Tensor:
    """Returns the colours that the trained network gives."""
    nn = torch.nn
    features = nn.Sequential(nn.Linear(x.shape[1], WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU())
    head = nn.Sequential(nn.Linear(x.shape[1] + WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 3))

    def field(encoded: torch.Tensor) -> torch.Tensor:
        colour: torch.Tensor = head(torch.cat([encoded, features(encoded)], dim=1))
        return colour

    parameters = [*features.parameters(), *head.parameters()]
    optimizer = torch.optim.Adam(parameters, lr=1e-2, betas=(0.9, 0.99), fused=True)
    steps = epochs * math.ceil(len(x) / BATCH_SIZE)
    warm_up = steps // 20
    rates = torch.optim.lr_scheduler
    rising = rates.LinearLR(optimizer, 0.1, total_iters=warm_up + 1)
    falling = rates.CosineAnnealingLR(optimizer, steps - warm_up)
    schedule = rates.SequentialLR(optimizer, [rising, falling], [warm_up + 1])
    loss = nn.MSELoss()
    for _ in range(epochs):
        for rows in torch.split(torch.randperm(len(x)), BATCH_SIZE):
            optimizer.zero_grad()
            loss(field(x[rows]), colours[rows]).backward()
            optimizer.step()
            schedule.step()
    with torch.no_grad():
        return field(x)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", type=Path, required=True)
    parser.add_argument("--epochs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    torch.manual_seed(options.seed)
    torch.set_flush_denormal(True)

    layer = Image.open(options.picture).convert("RGBA")
    picture = Image.alpha_composite(Image.new("RGBA", layer.size, "white"), layer).convert("RGB")
    levels = torch.tensor(np.asarray(picture).reshape(-1, 3), dtype=torch.float32)
    fitted = fit(encoded_positions(*picture.size), levels / 255, options.epochs)
    error = ((255 * fitted).clamp(0, 255).round() - levels).square().mean().item()
    print(f"PSNR: {10 * math.log10(255**2 / error) if error else math.inf:.2f} dB")


if __name__ == "__main__":
    main()
