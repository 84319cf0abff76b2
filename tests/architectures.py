"""Tiny networks that between them use every kind of layer and junction."""

import torch
import torch.nn.functional as F
from networks import Function, mlp
from torch import nn
from torch.nn.utils import parametrizations


def _unit(before, after, kernel=3, **options):
    layer = nn.Conv2d(before, after, kernel, padding=kernel // 2, bias=False, **options)
    return nn.Sequential(layer, nn.BatchNorm2d(after), nn.ReLU())


def _head(channels):
    return nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(4 * channels, 4))


def _residual():
    def run(m, x):
        x = m.stem(x)
        return m.head(F.relu(x + m.block(x)))

    block = nn.Sequential(_unit(6, 8, 1), _unit(8, 8, groups=2), _unit(8, 8, groups=8), _unit(8, 6, 1)[:2])
    return Function(run, stem=nn.Sequential(_unit(2, 6), nn.MaxPool2d(3, 2, 1)), block=block, head=_head(6))


def _dense():
    def run(m, x):
        x = m.stem(x)
        x = torch.cat([x, m.grow(F.relu(m.norm(x)))], 1)
        left, right = F.channel_shuffle(x, 2).chunk(2, 1)
        return m.head(torch.cat([left, m.half_of(right)], 1))

    layers = {"stem": nn.Conv2d(2, 4, 3), "grow": nn.Conv2d(4, 4, 3, padding=2, dilation=2)}
    return Function(run, **layers, norm=nn.BatchNorm2d(4), half_of=_unit(4, 4, 1), head=_head(8))


def _u_net():
    def run(m, x):
        x = m.top(2 * x - 1)
        below = m.down(F.avg_pool2d(x, 2))
        return m.out(torch.cat([x, m.up(below), F.interpolate(below, scale_factor=2, mode="bilinear")], 1))

    layers = {"top": nn.Sequential(nn.Conv2d(2, 4, 3, padding=1), nn.PReLU(4)), "down": _unit(4, 4)}
    return Function(run, **layers, up=nn.ConvTranspose2d(4, 6, 2, 2, groups=2), out=nn.Conv2d(14, 2, 1))


def _tied():
    layers = {"twice": nn.Linear(6, 6), "last": parametrizations.weight_norm(nn.Linear(6, 3))}
    return Function(lambda m, x: m.last(m.twice(m.twice(x).relu()).abs().mean(1)), **layers)


def _volume(axes):
    conv = {1: nn.Conv1d, 3: nn.Conv3d}[axes]
    return nn.Sequential(conv(2, 5, 2, stride=2), nn.LeakyReLU(), nn.Flatten(), nn.Linear(5 * 2**axes, 3))


ARCHITECTURES = {
    "chain": (lambda: mlp(8, 16, 12, 4), (8,)),
    "biases": (lambda: mlp(8, 16, 1, bias=True), (8,)),
    "residual": (_residual, (2, 8, 8)),
    "dense": (_dense, (2, 6, 6)),
    "u_net": (_u_net, (2, 4, 4)),
    "tied": (_tied, (3, 6)),
    "one_axis": (lambda: _volume(1), (2, 4)),
    "three_axes": (lambda: _volume(3), (2, 4, 4, 4)),
}


def build(name, examples=64):
    """The model, with batch norm fitted to its inputs, and those inputs."""
    torch.manual_seed(0)
    make, shape = ARCHITECTURES[name]
    model, x = make(), torch.randn(examples, *shape)
    with torch.no_grad():
        for norm in (module for module in model.modules() if isinstance(module, nn.BatchNorm2d)):
            norm.momentum = 1
            norm.weight.normal_(1, 0.3)
            norm.bias.normal_(0, 0.3)
        model(x)
    return model.eval(), x


@torch.no_grad()
def relative_error(found, model, x):
    return float((found(x) - model(x)).norm() / model(x).norm())
