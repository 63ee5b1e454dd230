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


def wide_and_deep() -> keras.Model:
    """A recommender: embeddings of a user's and an item's ids, crossed and through a network."""
    ids = keras.Input((2,), dtype="int32", name="ids")
    start = keras.initializers.RandomNormal(stddev=1)
    user, item = keras.ops.unstack(layers.Embedding(50, 8, start)(ids), axis=1)
    deep = layers.Dense(8, "selu")(layers.Concatenate()([user, item]))
    return keras.Model(ids, layers.Dense(3)(layers.Concatenate()([user * item, deep])))


def unet(batch: int | None = 1) -> keras.Model:
    image = keras.Input((16, 16, 3), batch_size=batch, name="image")
    high = layers.Conv2D(8, 3, padding="same", activation="relu6")(image)
    low = layers.Conv2D(8, 3, padding="same", activation="tanh")(layers.AveragePooling2D(2)(high))
    grown = [
        layers.Conv2DTranspose(4, 2, 2)(low),
        layers.UpSampling2D(2, interpolation="bilinear")(low),
    ]
    return keras.Model(image, layers.Conv2D(3, 1)(layers.Concatenate()([high, *grown])))
