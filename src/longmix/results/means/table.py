"""The table of marginal means or contrasts."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from longmix.tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Labelled(Table):
    """A table whose row labels, which print like columns, can also be selected like them."""

    @property
    def _constructor(self) -> type["Labelled"]:
        return Labelled

    def __getitem__(self, key: Any) -> Any:
        if self._is_label(key):
            return pd.Series(self.index.get_level_values(key), self.index, name=key)
        if isinstance(key, list) and any(map(self._is_label, key)):
            return self._flat()[key]
        return super().__getitem__(key)

    def __getattr__(self, name: str) -> Any:
        labelled = not name.startswith("_") and self._is_label(name)
        return self[name] if labelled else super().__getattr__(name)

    def set_index(self, keys: Any, **options: Any) -> Any:
        """As in pandas, with the row labels counted among the columns."""
        named = any(map(self._is_label, keys if isinstance(keys, list) else [keys]))
        table = self._flat() if named and not options.get("inplace") else self
        return Table.set_index(table, keys, **options)

    def pivot(self, **options: Any) -> Any:
        """As in pandas, with the row labels counted among the columns."""
        return Table.pivot(self._flat() if "index" in options else self, **options)

    def _is_label(self, key: Any) -> bool:
        return isinstance(key, str) and key in self.index.names and key not in self.columns

    def _flat(self) -> Table:
        return self.reset_index(allow_duplicates=True) if any(self.index.names) else self


class Contrasted(Labelled):
    """A table of contrasts. ``attrs`` has their ``quantity`` and the ``null`` value tested."""

    @property
    def _constructor(self) -> type["Contrasted"]:
        return Contrasted

    @property
    def plot(self) -> Any:
        """``plot(ax=None)`` draws the contrasts with their intervals. Without those, as pandas."""
        whole = "null" in self.attrs and {"estimate", "lower", "upper"} <= set(self.columns)
        return self._plot_intervals if whole else super().plot

    def _plot_intervals(self, ax: Any = None) -> "Figure":
        from longmix.plots.figure import offered
        from longmix.results.pictures.grids import contrast_intervals

        return offered(contrast_intervals(self, ax))
