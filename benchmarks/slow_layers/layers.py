"""Layers of the eight pretrained models that take IREE over 1.5 times as long as ONNX Runtime."""

import collections

import torch
from torch import nn


def _alone(layer, *shape):
    for weight in layer.parameters():
        if weight.dim() == 1:
            nn.init.normal_(weight)
    return nn.Sequential(collections.OrderedDict(layer=layer)), torch.randn(shape)


def convolution(inputs, outputs, window, stride, side):
    layer = nn.Conv2d(inputs, outputs, window, stride, padding=window // 2)
    return _alone(layer, 1, inputs, side, side)


def layer_norm(rows, width):
    return _alone(nn.LayerNorm(width), 1, rows, width)
