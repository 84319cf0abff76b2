"""Matrices saved by NumPy (.npy, .npz) or by `scipy.sparse.save_npz`. Pickles are never loaded."""

import io
import math
import warnings
import zipfile
from typing import IO, Any

import numpy as np

from sumbound.errors import InputError, LimitError
from sumbound.sums.formats.numbers import MOST_NUMBERS
from sumbound.sums.formats.source import MOST_BYTES, Source
from sumbound.sums.problems.permanent import Permanent, square_size


def read_numpy(source: Source) -> Permanent:
    with source.blamed(), warnings.catch_warnings(action="ignore"):
        try:
            stream = io.BytesIO(source.data)
            matrix = _archived(stream) if source.data.startswith(b"PK") else _array(stream)
        except InputError:
            raise
        except Exception as error:  # damage surfaces from zipfile, zlib, NumPy or SciPy, as a dozen types
            raise InputError(f"not a readable NumPy file: {' '.join(str(error).split())[:200]}") from error
        return Permanent(matrix)


def _array(stream: IO[bytes]) -> np.ndarray:
    """NumPy allocates whatever a header claims, so the claim is checked first."""
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if math.prod(shape) > min(MOST_NUMBERS, MOST_BYTES // max(dtype.itemsize, 1)):
        raise LimitError(f"an array of shape {shape} is past the limits on numbers and bytes")
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


def _archived(stream: IO[bytes]) -> Any:
    with zipfile.ZipFile(stream) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
            raise LimitError(f"the content is larger than the limit of {MOST_BYTES >> 20} MiB")
        arrays = {name.removesuffix(".npy"): _array(archive.open(name)) for name in archive.namelist()}
    if {"format", "shape", "data"} <= arrays.keys():
        import scipy.sparse

        square_size(tuple(arrays["shape"].tolist()))
        stream.seek(0)
        matrix = scipy.sparse.load_npz(stream)
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
        return matrix.tocoo()
    matrices = [array for array in arrays.values() if array.ndim == 2]
    if len(matrices) != 1:
        raise InputError(f"expected one matrix, but there are {len(matrices)} among {sorted(arrays)[:9]}")
    return matrices[0]
