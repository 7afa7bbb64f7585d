"""Names for the files that an output folder holds for each image."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import count, takewhile
from pathlib import PurePosixPath

from acclimate.data.folders import fold

# What would hide a file, break a line of a list or of XML, or mean something to Windows.
_UNSAFE = re.compile(r'^[.\s]+|\s+$|[\x00-\x1f\x85\u2028\u2029\ud800-\udfff\ufffe\uffff\\:"]')
# YOLO finds an image's labels by replacing the innermost folder of this name.
_RESERVED_FOLDERS = ("images", "jpegimages")
_LONGEST_BYTES = 200


def output_stems(names: Sequence[str], flat: bool = False) -> list[str]:
    """A relative path without suffix for each image, which stays inside any folder and is distinct on any file system.

    It is the image's own, less the folders that all share. `flat` joins the remaining folders into the name.
    """
    levels = zip(*(_parts(name)[:-1] for name in names), strict=False)
    shared = len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))

    def stem(name: str, with_suffix: bool = False) -> str:
        *folders, file = _parts(name)[shared:]
        base = file.replace(".", "_") if with_suffix else PurePosixPath(file).stem
        if flat:
            return _safe("_".join([*folders, base]))
        return "/".join([*(_safe(name) + "_" * (fold(name) in _RESERVED_FOLDERS) for name in folders), _safe(base)])

    uses = Counter(fold(stem(name)) for name in names)
    stems, taken = [], {key for key, times in uses.items() if times == 1}
    for name in names:
        if uses[fold(own := stem(name))] > 1:
            longer = stem(name, with_suffix=True)
            own = next(new for n in count(1) if fold(new := longer + f"_{n}" * (n > 1)) not in taken)
            taken.add(fold(own))
        stems.append(own)
    return stems


def _parts(name: str) -> list[str]:
    return [part for part in name.split("/") if part not in ("", ".", "..")] or ["_"]


def _safe(part: str) -> str:
    ending = part.encode(errors="replace")[-_LONGEST_BYTES:].decode(errors="ignore")
    return _UNSAFE.sub("_", ending.replace("?", "_"))
