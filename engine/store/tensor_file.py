"""A safetensors file with a card that says what it is, and a checksum. Reading one runs nothing."""

import hashlib
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from numpy.typing import NDArray

from ..errors import InputError

SUFFIX = ".safetensors"
SHIPPED = Path(__file__).parents[2] / "models" / "pretrained"
FILE_FORMAT = 1
MOST_BYTES = 1 << 30

Tensors = dict[str, NDArray[Any]]
Card = TypeVar("Card")


class _Label(msgspec.Struct):
    format: int
    kind: str = ""
    sha256: str = ""
    card: msgspec.Raw = msgspec.Raw(b"null")


def pack(kind: str, card: object, tensors: Tensors) -> bytes:
    from safetensors.numpy import save

    label = _Label(FILE_FORMAT, kind, _digest(tensors), msgspec.Raw(msgspec.json.encode(card)))
    return save(tensors, {"watchfloor": msgspec.json.encode(label).decode()})


def unpack(path: Path, kind: str, card: type[Card]) -> tuple[Card, Tensors]:
    from safetensors import SafetensorError, safe_open

    if not path.is_file():
        raise InputError(f"{path}: there is no such file.")
    try:
        if path.stat().st_size > MOST_BYTES:
            raise ValueError("it is larger than the limit of 1 GiB")
        with safe_open(path, "np") as file:
            if not (text := (file.metadata() or {}).get("watchfloor")):
                raise ValueError("it holds some other model")
            if (label := msgspec.json.decode(text, type=_Label)).format > FILE_FORMAT:
                raise ValueError(f"a newer Watchfloor wrote it (format {label.format}). Upgrade to open it")
            if label.kind != kind:
                raise ValueError(f"it is of the kind '{label.kind[:20]}'")
            tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118 - it is no mapping
        if _digest(tensors) != label.sha256:
            raise ValueError("its weights do not match their checksum")
        return msgspec.json.decode(label.card, type=card), tensors
    except (SafetensorError, OSError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path}: this cannot be read as a Watchfloor {kind}: {error}.") from error


def _digest(tensors: Tensors) -> str:
    return hashlib.sha256(b"".join(key.encode() + tensors[key].tobytes() for key in sorted(tensors))).hexdigest()
