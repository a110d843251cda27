"""What a user can say about a file that the file does not say itself."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from longmix.errors import DataError
from longmix.io.labels import strays
from longmix.io.wide_names import names_identifier


@dataclass(frozen=True, slots=True)
class Options:
    """The arguments of ``read``, and what a caller knows about the columns' roles.

    Columns for which ``needed`` is false are left as they come, so that nothing in them can
    stop the reading. ``identifiers`` label units, and are never read as fractions or dates.
    """

    format: str | None = None
    sheet: str | int | None = None
    encoding: str | None = None
    sep: str | None = None
    skip: int | None = None
    decimal: str | None = None
    dayfirst: bool | None = None
    na: Sequence[str] = ()
    text: Sequence[str] = ()
    numeric: Sequence[str] = ()
    needed: Callable[[str], bool] | None = None
    identifiers: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise DataError(f"The decimal mark is '.' or ',', not {self.decimal!r}.")
        if self.dayfirst not in (None, True, False):
            raise DataError(f"dayfirst is True or False, not {self.dayfirst!r}.")
        if self.skip is not None and not (isinstance(self.skip, int) and 0 <= self.skip < 2**31):
            raise DataError(f"skip counts the rows above the header, so cannot be {self.skip!r}.")
        if self.sep is not None and not _is_separator(self.sep):
            raise DataError(f"The separator is one character, such as ';', not {self.sep!r}.")
        if both := [name for name in self.text if name in self.numeric]:
            raise DataError(f"{both[0]!r} cannot be read both as text and as numbers.")

    def needs(self, name: str) -> bool:
        return self.needed is None or self.needed(name)

    def identifies(self, name: str) -> bool:
        stated = name.casefold() in map(str.casefold, self.identifiers)
        return name not in self.numeric and (stated or names_identifier(name))

    def spelt_as(self, columns: Collection[str]) -> "Options":
        """The options with their columns in the file's own case, where that leaves no doubt."""

        def own(name: str) -> str:
            alike = [column for column in columns if column.casefold() == str(name).casefold()]
            return alike[0] if len(alike) == 1 else name

        return replace(self, text=[*map(own, self.text)], numeric=[*map(own, self.numeric)])

    def for_column(self, name: str) -> "Options":
        """The options for one column: where 99 marks a missing score, it is still a subject."""
        if not self.na or not self.identifies(name):
            return self
        return replace(self, na=[mark for mark in self.na if strays([mark]) or float(mark) < 0])


def _is_separator(sep: object) -> bool:
    return isinstance(sep, str) and len(sep) == 1 and sep.isascii() and sep not in '"\r\n\0'
