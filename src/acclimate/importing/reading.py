"""A checkpoint's contents, from either format of `torch.save`, a pickle of arrays, or safetensors."""

import io
import pickle
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from torch import Tensor
from torch.serialization import MAGIC_NUMBER

from acclimate.data.folders import similar_path
from acclimate.errors import InputError
from acclimate.importing.pickles import Call, HostilePickle, read_pickle
from acclimate.models.store import read_safetensors, saved_by_us

_SUFFIXES = (".pth", ".pt", ".pkl", ".safetensors")
_STORAGE_TYPES = {
    **{"Double": torch.float64, "Float": torch.float32, "Half": torch.float16, "BFloat16": torch.bfloat16},
    **{"Long": torch.int64, "Int": torch.int32, "Short": torch.int16, "Char": torch.int8, "Byte": torch.uint8},
    "Bool": torch.bool,
}
# What the unpickler, the zip reader and the array constructors raise on bytes that are not what they expect.
_DAMAGE = (
    *(pickle.UnpicklingError, zipfile.BadZipFile, zlib.error, EOFError, MemoryError, OverflowError),
    *(LookupError, ValueError, TypeError, AttributeError, RuntimeError, OSError),
)


@dataclass(frozen=True)
class Saved:
    """What was saved. Its arrays are still `Call`s, so an optimiser's state is never built."""

    contents: Any
    storage: Callable[[str], bytes] = dict[str, bytes]().__getitem__

    def tensors(self, entries: Mapping[Any, Any]) -> dict[str, Tensor]:
        """Those of the entries that are tensors or NumPy arrays."""
        found = {str(name): self._tensor(value) for name, value in entries.items()}
        return {name: tensor for name, tensor in found.items() if tensor is not None}

    def _tensor(self, value: Any) -> Tensor | None:
        if not isinstance(value, Call):
            return value if isinstance(value, Tensor) else None
        match value.name.rpartition(".")[2], value.arguments, value.state:
            case "_rebuild_parameter" | "_rebuild_parameter_with_state", (tensor, *_), _:
                return self._tensor(tensor)
            case "_rebuild_tensor_v2", (storage, offset, shape, strides, *_), _:
                return self._flat(storage).as_strided(shape, strides, offset)
            case "_reconstruct", _, (_, shape, dtype, column_major, data):
                return _array(data, dtype, shape, "F" if column_major else "C")
            case "_frombuffer", (data, dtype, shape, "C" | "F" as order), _:
                return _array(data, dtype, shape, order)
            case "_frombuffer", (data, dtype, shape, "K", axes), _:
                return _array(data, dtype, shape, "C").permute(axes)
        return None

    def _flat(self, storage: Call) -> Tensor:
        if storage.name == "torch.storage._load_from_bytes":  # `pickle.dump` embeds a small file for each tensor.
            inner = _read_stream(io.BytesIO(_bytes(storage.arguments[0])))
            return inner._flat(inner.contents)
        _, kind, key, *_ = storage.arguments
        data = bytearray(self.storage(key))
        return torch.frombuffer(data, dtype=_dtype(kind)) if data else torch.empty(0)


@contextmanager
def open_checkpoint(path: Path) -> Iterator[Saved]:
    """The format follows from the first bytes. Damage that shows within the block is reported too."""
    if not path.is_file():
        raise InputError(f"{path}: no such file. Pass a checkpoint, such as model_final.pth.{similar_path(path)}")
    try:
        with path.open("rb") as file:
            head = file.peek(64)
            if head.startswith(b"PK\3\4"):
                yield _read_archive(zipfile.ZipFile(file), path)
            elif head[7:9] == b"\0{":
                yield _read_safetensors(path)
            elif head.startswith(b"version https://git-lfs"):
                raise InputError(f"{path} is only Git LFS's pointer to the checkpoint. Fetch it with `git lfs pull`.")
            else:
                yield _read_stream(file)
    except HostilePickle as error:
        raise InputError(f"{path} would call {error} if it were unpickled. Nothing was run. Do not use it.") from None
    except InputError:
        raise
    except _DAMAGE as error:
        remedy = "Copy it again" if path.suffix in _SUFFIXES else f"Pass a whole checkpoint: {', '.join(_SUFFIXES)}"
        raise InputError(
            f"{path}: cannot be read as a whole PyTorch, pickle or safetensors file ({error}). {remedy}."
        ) from error


def _read_safetensors(path: Path) -> Saved:
    if saved_by_us(path):
        raise InputError(f"{path} is an Acclimate model already. Use it as it is.")
    return Saved(read_safetensors(path)[0])


def _read_archive(archive: zipfile.ZipFile, path: Path) -> Saved:
    """`torch.save` since PyTorch 1.6: one folder with the pickle and a file for each storage."""
    names = archive.namelist()
    folder = names[0].partition("/")[0]
    if f"{folder}/constants.pkl" in names:
        raise InputError(f"{path} is a TorchScript program. Pass the checkpoint that it was made from.")
    if f"{folder}/data.pkl" not in names:
        raise InputError(f"{path} is a zip archive that PyTorch did not write. Unpack it, and pass the checkpoint.")
    contents = read_pickle(io.BytesIO(archive.read(f"{folder}/data.pkl"))).value
    return Saved(contents, lambda key: archive.read(f"{folder}/data/{key}"))


def _read_stream(file: IO[bytes]) -> Saved:
    """A plain pickle, or the older `torch.save`: three pickles of header, the contents, and the storages in a row."""
    first = read_pickle(file).value
    if first != MAGIC_NUMBER:
        return Saved(first)
    _, _, pickled, keys = (read_pickle(file) for _ in range(4))
    widths = {key: _dtype(kind).itemsize for _, kind, key, *_ in pickled.references}
    storages = {key: file.read(int.from_bytes(file.read(8), "little") * widths[key]) for key in keys.value}
    return Saved(pickled.value, storages.__getitem__)


def _dtype(storage_type: type[Call]) -> torch.dtype:
    return _STORAGE_TYPES[storage_type.name.rpartition(".")[2].removesuffix("Storage")]


def _array(data: Any, dtype: Call, shape: tuple[int, ...], order: Any) -> Tensor:
    stored = np.dtype(dtype.arguments[0]).newbyteorder(dtype.state[1])
    values = np.frombuffer(_bytes(data), stored).reshape(shape, order=order)
    return torch.from_numpy(values.astype(stored.newbyteorder("=")))


def _bytes(data: Any) -> bytes:
    """Pickle protocol 2 writes bytes as a call that encodes text, and Python 2 as text."""
    if isinstance(data, Call):
        data = data.arguments[0] if data.arguments else b""
    return data.encode("latin1") if isinstance(data, str) else data
