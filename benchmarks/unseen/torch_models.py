import torch
from torch import nn


def _with_statistics(model):
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            nn.init.normal_(layer.running_mean, std=0.1)
            nn.init.uniform_(layer.running_var, 0.1, 0.5)
    return model.eval()


def vgg():
    """For images of CIFAR's size."""
    layers, before = [], 3
    for width in (32, 64, 128):
        for inputs in (before, width):
            layers += [nn.Conv2d(inputs, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU()]
        layers.append(nn.MaxPool2d(2))
        before = width
    return _with_statistics(nn.Sequential(*layers, nn.Flatten(), nn.Linear(2048, 10)))


def keyword_spotter():
    """Dilated convolutions along a second of mel frames."""
    layers = [nn.Conv1d(40, 96, 5, padding=2), nn.ReLU()]
    for gap in (1, 2, 4):
        layers += [nn.Conv1d(96, 96, 3, padding=gap, dilation=gap), nn.BatchNorm1d(96), nn.ReLU()]
    head = nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(96, 35)
    return _with_statistics(nn.Sequential(*layers, *head))


class _Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(1000, 128)
        self.gru = nn.GRU(128, 256, batch_first=True)
        self.head = nn.Linear(256, 17)

    def forward(self, words):
        return torch.log_softmax(self.head(self.gru(self.embed(words))[0]), -1)


def gru_tagger():
    return _Tagger()
