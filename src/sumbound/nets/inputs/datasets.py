"""A data file or folder as batches that suit a model."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from sumbound.errors import InputError
from sumbound.nets.graph import evaluating, example_tensor
from sumbound.nets.inputs.arrays import idx_files, read_arrays
from sumbound.nets.inputs.batches import Batch, batch_size

CHANNEL_COUNTS = (1, 3, 4)
SPLITS = ("train", "training", "test", "testing", "val", "valid", "validation")


@dataclass(frozen=True)
class Preprocessing:
    """How bytes become a model's inputs: divided by 255, less `mean`, over `std`.

    Image files are first resized, and cropped to the central `crop` of them, which has the size in `shape`.
    """

    shape: tuple[int, ...] | None = None
    mean: Sequence[float] = (0.0,)
    std: Sequence[float] = (1.0,)
    crop: float = 1.0
    interpolation: str = "bilinear"

    def choices(self) -> str:
        """Every setting that is not the default, in full, but for the shape."""
        numbers = {"mean": (self.mean, 0), "std": (self.std, 1), "crop": ([self.crop], 1)}
        words = [
            f"{name}={','.join(repr(float(value)) for value in values)}"
            for name, (values, default) in numbers.items()
            if any(value != default for value in values)
        ]
        return " ".join(words + [self.interpolation] * (self.interpolation != "bilinear"))


@dataclass(frozen=True, repr=False, eq=False)
class Examples:
    """Batches of inputs and labels, which can be gone through again and again.

    `steps` is None where the inputs are used as stored.
    """

    count: int
    read: Callable[[slice], Tensor]
    labels: Tensor | None
    steps: Preprocessing | None

    @property
    def input_shape(self) -> tuple[int, ...]:
        return tuple(self.read(slice(1)).shape[1:])

    @property
    def note(self) -> str:
        if not (steps := self.steps):
            return "as stored"
        return "bytes / 255" + f", less {[*steps.mean]}, over {[*steps.std]}" * bool(steps.choices())

    def __iter__(self) -> Iterator[Batch]:
        size = batch_size(self.input_shape)
        for part in (slice(start, start + size) for start in range(0, self.count, size)):
            yield self.read(part), None if self.labels is None else self.labels[part]


def load_data(
    path: str | os.PathLike[str],
    model: nn.Module | None = None,
    split: str | None = None,
    preprocessing: Preprocessing | None = None,
) -> Examples:
    """Read an .npz or .safetensors file, a folder of IDX files, or a folder of images by class.

    Floats are used as they are; bytes go through `preprocessing`. With a model, the inputs are
    given a channel axis, or flattened, if that is what it needs.
    """
    path, steps = Path(path), preprocessing or Preprocessing()
    if not path.exists():
        raise InputError("no such file or folder", path)
    if path.is_dir() and not idx_files(path):
        count, raw, labels = _image_folder(path, split, steps)
    else:
        x, labels = read_arrays(path, split)
        if x.ndim == 0 or x.numel() == 0:
            raise InputError("holds no examples", path)
        if labels is not None and labels.shape[:1] != x.shape[:1]:
            raise InputError(f"has {len(x)} inputs, but labels of shape {tuple(labels.shape)}", path)
        count, raw = len(x), x.__getitem__
    sample = raw(slice(1))
    is_bytes = sample.dtype == torch.uint8
    failures = []
    for arrange in ARRANGEMENTS:

        def read(part: slice, arrange: Callable[[Tensor], Tensor] = arrange) -> Tensor:
            return arrange(_normalised(_channels_first(raw(part)), steps, path) if is_bytes else raw(part))

        examples = Examples(count, read, labels, steps if is_bytes else None)
        failures.append(model is not None and _failure(model, examples.read(slice(1))))
        if not failures[-1]:
            return examples
    raise InputError(
        f"the model fails on its inputs, of shape {tuple(sample.shape[1:])}: {failures[0]}", path
    )


def _channels_first(x: Tensor) -> Tensor:
    is_last = x.ndim == 4 and x.shape[3] in CHANNEL_COUNTS and x.shape[1] not in CHANNEL_COUNTS
    return x.permute(0, 3, 1, 2).contiguous() if is_last else x


ARRANGEMENTS: list[Callable[[Tensor], Tensor]] = [
    lambda x: x,
    lambda x: x[:, None],
    _channels_first,
    lambda x: _channels_first(x).reshape(len(x), -1),
]


def _normalised(x: Tensor, steps: Preprocessing, path: Path) -> Tensor:
    channels = x.shape[1] if x.ndim >= 4 else 1
    if {len(steps.mean), len(steps.std)} - {1, channels}:
        raise InputError(
            f"has {channels} channel(s), but the mean and deviation are for another number", path
        )
    mean, std = (torch.tensor(v).reshape(-1, *[1] * (x.ndim - 2)) for v in (steps.mean, steps.std))
    return x.float().div_(255).sub_(mean).div_(std)


def _failure(model: nn.Module, example: Tensor) -> str | None:
    """Why the model does not take such examples. Two are tried, since one could pass for a channel."""
    with evaluating(model), torch.no_grad():
        try:
            model(torch.cat([example, example]).to(example_tensor(model)))
        except Exception as error:
            return " ".join(f"{type(error).__name__}: {error}".split())
    return None


def _image_folder(
    folder: Path, split: str | None, steps: Preprocessing
) -> tuple[int, Callable[[slice], Tensor], Tensor | None]:
    from PIL import Image, ImageOps
    from torchvision.transforms import InterpolationMode
    from torchvision.transforms import functional as transform

    folder = _split_folder(folder, split)
    suffixes = {suffix for suffix, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    classes = [child for child in _visible(folder, "*") if child.is_dir()]
    by_class = [[f for f in _visible(c, "**/*") if f.suffix.lower() in suffixes] for c in classes or [folder]]
    files = [file for members in by_class for file in members]
    if not files:
        raise InputError("holds no images", folder)
    labels = (
        torch.repeat_interleave(torch.tensor([len(members) for members in by_class])) if classes else None
    )

    def decode(file: Path, shape: tuple[int, ...] | None) -> Tensor:
        try:
            with Image.open(file) as image:
                if image.mode[0] in "IF":  # Pillow would clip these to 255.
                    raise ValueError("it has more than 8 bits a channel")
                is_grey = shape[0] == 1 if shape else image.mode in ("1", "L")
                pixels = ImageOps.exif_transpose(image).convert("L" if is_grey else "RGB")
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise InputError(f"cannot be read as an image: {error}", file) from error
        if steps.shape and len(steps.shape) == 3:
            size = steps.shape[1:]
            scale = max(
                math.floor(new / steps.crop) / old for new, old in zip(size, pixels.size[::-1], strict=True)
            )
            resized = [int(old * scale + 1e-6) for old in pixels.size[::-1]]
            pixels = transform.resize(pixels, resized, InterpolationMode(steps.interpolation))
            pixels = transform.center_crop(pixels, size)
        elif shape and pixels.size[::-1] != shape[1:]:
            raise InputError("differs in size from the first image: give --input-shape C,H,W to resize", file)
        return transform.pil_to_tensor(pixels)

    shape = steps.shape if steps.shape and len(steps.shape) == 3 else tuple(decode(files[0], None).shape)
    return len(files), lambda part: torch.stack([decode(file, shape) for file in files[part]]), labels


def _split_folder(folder: Path, split: str | None) -> Path:
    """The subfolder for the split, if the folder has any. `train` can also be a class, as of vehicles."""
    children = {child.name.lower(): child for child in _visible(folder, "*") if child.is_dir()}
    splits = children.keys() & SPLITS
    is_nested = any(path.is_dir() for name in splits for path in _visible(children[name], "*"))
    if not (split or is_nested or (splits and splits == children.keys())):
        return folder
    for name in [split.lower()] if split else SPLITS[:2]:
        if name in children:
            return children[name]
    raise InputError(f"has no split {split or 'train'}; found {', '.join(children)[:300] or 'none'}", folder)


def _visible(folder: Path, pattern: str) -> list[Path]:
    """Sorted as torchvision numbers classes, without the hidden entries that editors and macOS leave."""
    found = folder.glob(pattern)
    hidden = (".", "__MACOSX")
    return sorted(
        p for p in found if not any(part.startswith(hidden) for part in p.relative_to(folder).parts)
    )
