"""Prints norm_and_route.flags: seeded inputs, and goldens that NumPy computes in f64."""

import numpy as np


def rms_norm(x, gain):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * gain


def route(x, router):
    powers = np.exp(x @ router)
    return powers / powers.sum(-1, keepdims=True)


def literal(array, element):
    values = " ".join(f"{value:.9g}" for value in array.flat)
    return "x".join([*map(str, array.shape), element]) + f"={values}"


def main():
    random = np.random.default_rng(0)
    print("# Written by: python norm_and_route.py > norm_and_route.flags")
    for function, weight_shape in ((rms_norm, (8,)), (route, (8, 3))):
        # The second set is so small that the norm's epsilon shows.
        for rows, scale in ((2, 1), (2, 2**-8 if function is rms_norm else 1), (5, 1)):
            # Sixteenths are the same number in f32 and f64.
            x = random.integers(-24, 25, (rows, 8)) / 16 * scale
            weight = random.integers(-24, 25, weight_shape) / 16
            print(f"\n--function={function.__name__}")
            print(f"--input={literal(x, 'f32')}\n--input={literal(weight, 'f32')}")
            print(f"--expected_output={literal(function(x, weight), 'f64')}")


if __name__ == "__main__":
    main()
