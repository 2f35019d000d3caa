"""Names for what the SDK takes. NumPy and Pillow aren't loaded for them."""

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from PIL.Image import Image

    Array: TypeAlias = NDArray[Any]
    Picture: TypeAlias = Image
else:
    Array = Picture = Any

FilePath: TypeAlias = str | os.PathLike[str]
FileSource: TypeAlias = FilePath | bytes | bytearray | memoryview | BinaryIO
ImageSource: TypeAlias = FileSource | Picture | Array
VideoSource: TypeAlias = FilePath | int | Iterable[Array | Picture | tuple[float, Array | Picture]]
Names: TypeAlias = str | Iterable[str]
Boxes: TypeAlias = Iterable[Sequence[float | str]] | Array
