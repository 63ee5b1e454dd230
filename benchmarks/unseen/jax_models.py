import jax
import numpy as np

_LAYOUT = ("NHWC", "HWIO", "NHWC")


def _layer(*shape):
    weight = np.random.standard_normal(shape) / np.sqrt(np.prod(shape[:-1]))
    return weight.astype(np.float32), np.random.normal(0, 0.1, shape[-1]).astype(np.float32)


def _dense(x, layer):
    return x @ layer[0] + layer[1]


def _conv(x, layer, stride=1):
    strides = (stride, stride)
    return (
        jax.lax.conv_general_dilated(x, layer[0], strides, "SAME", None, None, _LAYOUT) + layer[1]
    )


def _image(*shape):
    return (np.random.standard_normal(shape).astype(np.float32),)


def mlp_mixer():
    stem, head = _layer(8, 8, 3, 192), _layer(192, 10)
    sizes = ((64, 128), (128, 64), (192, 768), (768, 192))
    blocks = [[_layer(*size) for size in sizes] for _ in range(2)]

    def forward(image):
        x = _conv(image, stem, 8).reshape(-1, 64, 192)
        for across, back, up, down in blocks:
            tokens = jax.nn.standardize(x).swapaxes(1, 2)
            x += _dense(jax.nn.gelu(_dense(tokens, across)), back).swapaxes(1, 2)
            x += _dense(jax.nn.gelu(_dense(jax.nn.standardize(x), up)), down)
        return _dense(x.mean(1), head)

    return forward, _image(1, 64, 64, 3)


def digits_cnn():
    convolutions = _layer(3, 3, 1, 32), _layer(3, 3, 32, 64)
    hidden, head = _layer(3136, 256), _layer(256, 10)

    def forward(image):
        x, window = image, (1, 2, 2, 1)
        for layer in convolutions:
            x = jax.nn.relu(_conv(x, layer))
            x = jax.lax.reduce_window(x, 0.0, jax.lax.add, window, window, "VALID") / 4
        return _dense(jax.nn.relu(_dense(x.reshape(-1, 3136), hidden)), head)

    return forward, _image(8, 28, 28, 1)
