"""A small Keras model, for the TensorFlow and TFLite rows that CI runs."""

import keras
from keras import layers


def separable_cnn() -> keras.Model:
    """One inverted residual block, as in MobileNet."""
    start = {"kernel_initializer": "he_normal", "bias_initializer": "random_normal"}
    image = keras.Input((32, 32, 3), name="image")
    stem = layers.Conv2D(8, 3, strides=2, padding="same", activation="relu", **start)(image)
    wide = layers.Conv2D(32, 1, activation="relu", **start)(stem)
    wide = layers.DepthwiseConv2D(
        3, padding="same", activation="relu", bias_initializer="random_normal"
    )(wide)
    block = layers.Add()([stem, layers.Conv2D(8, 1, **start)(wide)])
    logits = layers.Conv2D(10, 4, **start)(layers.MaxPooling2D(4)(block))
    return keras.Model(image, layers.Flatten()(logits))
