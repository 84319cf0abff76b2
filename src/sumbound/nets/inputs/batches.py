"""Any accepted form of `data` as a stream of checked batches."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from sumbound.errors import InputError

Data = Tensor | tuple[Tensor, Tensor] | Iterable[Any]
Batch = tuple[Tensor, Tensor | None]

BATCH_ENTRIES = 2**20  # Small enough for a batch's activations to stay near the processor's cache.
BATCH_EXAMPLES = 1024


def batch_size(input_shape: Iterable[int]) -> int:
    return max(1, min(BATCH_EXAMPLES, BATCH_ENTRIES // max(1, math.prod(input_shape))))


def batches(data: Data, like: Tensor | None = None) -> Iterator[Batch]:
    """Yield inputs with their labels, or with None, in batches of bounded size.

    `data` is `x`, `(x, y)`, a `Dataset`, or a `DataLoader` or other iterable of such batches.
    Inputs take the type and device of `like`, and class labels become a vector of int64.
    """
    like = torch.empty(0) if like is None else like
    first: Batch | None = None
    for whole in _unsplit(data):
        x, y = _checked(whole)
        first = first or (x[:0].clone(), y if y is None else y[:0].clone())
        if x.shape[1:] != first[0].shape[1:] or (y is None) != (first[1] is None):
            raise InputError("the data's batches differ in shape, or in whether they have labels")
        size = batch_size(x.shape[1:])
        for start in range(0, len(x), size):
            part = x[start : start + size].detach().to(like)
            if not all(map(math.isfinite, torch.aminmax(part))):
                raise InputError("the data has an input that is not finite")
            yield part, None if y is None else y[start : start + size].to(like.device)
    if first is None:
        raise InputError("the data has no examples")


def _unsplit(data: Any) -> Iterable[Any]:
    if isinstance(data, Dataset):
        return DataLoader(data, batch_size=32)
    if hasattr(data, "shape") or (isinstance(data, tuple | list) and data and hasattr(data[0], "shape")):
        return [data]
    if not isinstance(data, Iterable) or isinstance(data, str | Mapping):
        raise InputError(f"data must be x, (x, y) or a DataLoader, not {type(data).__name__}")
    return data


def _checked(batch: Any) -> Batch:
    parts = [*batch] if isinstance(batch, tuple | list) else [batch]
    try:
        inputs, labels = parts if len(parts) == 2 else [*parts, None]
        x, y = torch.as_tensor(inputs), None if labels is None else torch.as_tensor(labels)
    except (RuntimeError, TypeError, ValueError) as error:
        raise InputError("a batch must be a tensor x or a pair of tensors (x, y)") from error
    if x.ndim == 0 or x.numel() == 0:
        raise InputError("the data has no examples")
    if x.is_complex():
        raise InputError("the data's inputs are complex numbers")
    return x, None if y is None else _labels(y, len(x))


def _labels(y: Tensor, examples: int) -> Tensor:
    if y.shape[:1] != (examples,):
        raise InputError(f"the data has {examples} inputs, but labels of shape {tuple(y.shape)}")
    rows = y.detach().reshape(examples, -1).double()
    if y.ndim == 2 and rows.shape[1] > 1 and ((rows == 0) | (rows == 1)).all() and (rows.sum(1) == 1).all():
        return rows.long().argmax(1)
    if rows.shape[1] != 1 or not (rows == rows.long()).all():
        raise InputError(
            "labels must be class numbers or one-hot rows; pass the inputs alone if there are none"
        )
    return rows[:, 0].long()
