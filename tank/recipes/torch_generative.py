"""Small torch models that make images and sound, with the layers of their large relatives."""

import torch
from torch import nn
from torch.nn import functional


class Residual(nn.Module):
    """Group norm, SiLU and a convolution, twice, with the time step added in between."""

    def __init__(self, before: int, after: int, time: int = 0) -> None:
        super().__init__()
        self.first, self.second = (
            nn.Sequential(nn.GroupNorm(4, width), nn.SiLU(), nn.Conv2d(width, after, 3, padding=1))
            for width in (before, after)
        )
        self.time = nn.Linear(time, after) if time else None
        self.skip = nn.Conv2d(before, after, 1)

    def forward(self, x: torch.Tensor, time: torch.Tensor | None = None) -> torch.Tensor:
        hidden = self.first(x)
        if self.time:
            hidden = hidden + self.time(time)[..., None, None]
        return self.skip(x) + self.second(hidden)


class SpatialAttention(nn.Module):
    """Among an image's pixels, or from them to a prompt."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(width, 2, batch_first=True)

    def forward(self, x: torch.Tensor, prompt: torch.Tensor | None = None) -> torch.Tensor:
        pixels = x.flatten(2).mT
        keys = pixels if prompt is None else prompt
        return x + self.attention(pixels, keys, keys)[0].mT.reshape(x.shape)


class DiffusionUNet(nn.Module):
    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.time = nn.Sequential(nn.Linear(width, width), nn.SiLU())
        self.stem, self.head = nn.Conv2d(4, width, 3, padding=1), nn.Conv2d(width, 4, 3, padding=1)
        self.down, self.middle = Residual(width, width, width), Residual(width, width, width)
        self.shrink = nn.Conv2d(width, width, 3, stride=2, padding=1)
        self.attend, self.up = SpatialAttention(width), Residual(2 * width, width, width)
        self.register_buffer("frequencies", torch.logspace(0, -2, width // 2))

    def forward(
        self, latent: torch.Tensor, step: torch.Tensor, prompt: torch.Tensor
    ) -> torch.Tensor:
        angles = step[:, None] * self.frequencies
        time = self.time(torch.cat([angles.cos(), angles.sin()], -1))
        skip = self.down(self.stem(latent), time)
        low = self.attend(self.middle(self.shrink(skip), time), prompt)
        high = functional.interpolate(low, scale_factor=2.0)
        return self.head(self.up(torch.cat([high, skip], 1), time))


def diffusion_unet() -> tuple[nn.Module, tuple[torch.Tensor, ...]]:
    return DiffusionUNet(), (torch.randn(1, 4, 16, 16), torch.tensor([9.0]), torch.randn(1, 6, 16))


def vae_decoder() -> tuple[nn.Module, torch.Tensor]:
    layers = [nn.Conv2d(4, 16, 3, padding=1), Residual(16, 16), SpatialAttention(16)]
    layers += [nn.Upsample(scale_factor=2.0, mode="bilinear"), Residual(16, 8)]
    layers += [nn.Conv2d(8, 12, 3, padding=1), nn.PixelShuffle(2), nn.Tanh()]
    return nn.Sequential(*layers), torch.randn(1, 4, 8, 8)


def vocoder() -> tuple[nn.Module, torch.Tensor]:
    """From a mel spectrogram to a wave, by transposed and dilated convolutions, as in HiFi-GAN."""
    layers: list[nn.Module] = [nn.Conv1d(20, 32, 7, padding=3, padding_mode="reflect")]
    for width in (32, 16):
        layers += [nn.LeakyReLU(0.1), nn.ConvTranspose1d(width, width // 2, 8, 4, 2)]
        layers += [nn.ELU(), nn.Conv1d(width // 2, width // 2, 3, padding=3, dilation=3)]
    return nn.Sequential(*layers, nn.Conv1d(8, 1, 7, padding=3), nn.Tanh()), 4 * torch.randn(
        1, 20, 12
    )
