"""The words for devices, shapes and flag presets, as lists and options spell them."""

import functools
import re

# Each kind of device, and the other names of its IREE driver. See BACKENDS in toolchain/devices.py.
DEVICES: dict[str, tuple[str, ...]] = {
    "cpu": ("local-task", "local-sync"),
    "cuda": (),
    "vulkan": (),
    "rocm": ("hip",),
    "metal": (),
}
SHAPES = ("static", "dynamic")
FAST = "fast"  # as a preset, and as an export choice: those that suit the model
PRESETS = (FAST, "nhcw-nhwc", "img2col", "data-tiling", "weights-once")


@functools.cache
def device_kind(device: str) -> str:
    """The kind of device that a name, or a URI such as cuda://1, stands for."""
    scheme = device.partition("://")[0]
    return next((kind for kind, drivers in DEVICES.items() if scheme in drivers), scheme)


def column_spelling(text: str) -> str:
    """A header is read without regard to case, and with - or a space for _."""
    return re.sub(r"[\s-]+", "_", text.strip().strip('"').strip().lower())


# The words of the `export` column. A row takes at most one of the forms of attention.
ATTENTION_FORMS = ("late-softmax", "attention-blocks")
REWRITE_ATTENTION = (FAST, *ATTENTION_FORMS)
EXPORT_CHOICES = (
    *REWRITE_ATTENTION,
    *("expand-powers", "fold-batch-norm", "join-qkv"),
    *("winograd", "sliced-pools", "sliced-depthwise"),
)
