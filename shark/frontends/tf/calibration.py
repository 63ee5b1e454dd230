"""Seeded Keras weights that show faults."""

from typing import Any

import keras

from shark.frontends import seeding
from shark.schema.inputs import InputSpec


def calibrate(network: Any, spec: InputSpec) -> None:
    """Give a fresh network a scale at which every layer shows in the outputs."""
    for layer in network.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
            layer.beta.assign(keras.random.normal(layer.beta.shape, 1.0, 0.1))
    # Fresh moving averages give logits near 1e-11. One training step sets them from a batch.
    network(*seeding.calibration_batch(spec), training=True)
