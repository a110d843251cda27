"""``lx.load``."""

import os
from typing import Any

import numpy as np

from longmix import __version__
from longmix.errors import DataError, LongmixError
from longmix.results.saving.kinds import KINDS
from longmix.storage import archive


def load(path: str | os.PathLike[str]) -> Any:
    """Read a result that ``save`` wrote, with this or any earlier version of longmix.

    Nothing in the file is executed, and the model is not fitted again.

    Raises
    ------
    LongmixError
        If the file is missing, damaged, of another kind, or from a newer version.
    """
    record, name = archive.read(path), os.fspath(path)
    try:
        with np.errstate(all="ignore"):
            return KINDS[record["kind"]].restored(record)
    except Exception as error:
        # The checksum has passed, so the record is as it was written.
        cause = f"{error} " if isinstance(error, LongmixError) else ""
        raise DataError(
            f"{name} is whole, but longmix {__version__} cannot restore its result. {cause}Open "
            "it with the version that saved it, and please report this."
        ) from error
