"""Makes pandas data frames. pandas is an extra, so it is imported only when one is asked for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..engine.errors import InputError
from ..engine.store.tables import Columns, Page

if TYPE_CHECKING:
    from pandas import DataFrame

_ARRAY_TYPES = {list[float]: np.float32, list[int]: np.int8}


def _pandas() -> Any:
    try:
        import pandas
    except ImportError:
        raise InputError("This needs pandas: pip install pandas, or Watchfloor's extra `pandas`.") from None
    return pandas


def frame_of_rows(rows: Iterable[Mapping[str, Any]], columns: Iterable[str] | None = None) -> DataFrame:
    """Return a frame with these columns or, by default, with those that the rows have."""
    return _pandas().DataFrame(list(rows), columns=None if columns is None else list(columns))


def frame_of_pages(columns: Columns, pages: Iterable[Page]) -> DataFrame:
    """Return one of a run's tables. A page becomes arrays as soon as it is read, since lists take far more memory."""
    pandas = _pandas()

    def series(values: list[Any], kind: Any) -> Any:
        if kind in _ARRAY_TYPES:
            arrays = np.empty(len(values), object)
            for place, value in enumerate(values):
                arrays[place] = None if value is None else np.array(value, _ARRAY_TYPES[kind])
            return pandas.Series(arrays, dtype=object)
        # As a float, a seed would be rounded in any column that has a gap.
        return pandas.Series(values, dtype={int: "Int64", float: "float64", str: "string"}[kind])

    def frame(page: Page) -> DataFrame:
        return pandas.DataFrame(dict(zip(columns, map(series, page, columns.values()), strict=True)))

    whole = pandas.concat([frame(page) for page in pages] or [frame([[] for _ in columns])], ignore_index=True)
    complete = [name for name, kind in columns.items() if kind is int and not whole[name].hasnans]
    return whole.astype(dict.fromkeys(complete, "int64")).copy()
