"""The columns of terms as written: treatment coding, named as in formulaic and statsmodels."""

from collections.abc import Iterator
from itertools import combinations, product
from math import prod

import numpy as np

from longmix.arrays import Array, slices
from longmix.design.factors import Levels, level_codes
from longmix.design.records import Block
from longmix.design.table import Learnt, Table, label_text
from longmix.formula import Node, Term, Terms, term_label
from longmix.formula.functions import BASES

MOST_COLUMNS = 2_000
_CELLS = 65_536
_FEWEST_ROWS = 8_000


def levels_key(node: Node) -> str:
    """Where ``Learnt`` holds the levels of a factor, if it is categorical."""
    return f"{node.text} []"


def lay_out(terms: Terms, learnt: Learnt) -> tuple[Block, ...]:
    """Blocks that span the terms with no overlap that their levels alone would cause.

    A categorical factor spans the constant and its contrasts, so a term spans one piece for each
    subset of its categorical factors. It contributes the pieces that no earlier term did.
    """
    spanned: set[frozenset[Node]] = set()
    blocks = []
    for term in terms.terms:
        categorical = [factor for factor in term if levels_key(factor) in learnt]
        numeric = frozenset(term).difference(categorical)
        pieces = []
        for size in range(len(categorical) + 1):
            for subset in combinations(categorical, size):
                if (piece := numeric.union(subset)) not in spanned:
                    spanned.add(piece)
                    pieces.append(dict.fromkeys(numeric, False) | dict.fromkeys(subset, True))
        # Each piece has a column, so past the limit only their number matters.
        pieces = _merged(pieces) if len(spanned) <= MOST_COLUMNS else pieces
        blocks += [_block(term, piece) for piece in pieces]
    return tuple(blocks)


def _merged(pieces: list[dict[Node, bool]]) -> list[dict[Node, bool]]:
    """Join each piece to its product with a factor's contrasts, giving that factor all levels."""
    done: list[dict[Node, bool]] = []
    for piece in pieces:
        while pair := next(
            ((smaller, extra) for smaller in done if (extra := _extra(piece, smaller))), None
        ):
            done.remove(pair[0])
            piece = piece | {pair[1]: False}
        done.append(piece)
    return sorted(done, key=len)


def _extra(piece: dict[Node, bool], smaller: dict[Node, bool]) -> Node | None:
    if len(piece) != len(smaller) + 1 or not smaller.items() <= piece.items():
        return None
    (extra,) = piece.keys() - smaller.keys()
    return extra if piece[extra] else None


def _block(term: Term, piece: dict[Node, bool]) -> Block:
    factors = tuple(factor for factor in term if factor in piece)
    return Block(term_label(term), factors, tuple(piece[factor] for factor in factors))


def factor_width(factor: Node, learnt: Learnt) -> int:
    if levels := learnt.get(levels_key(factor)):
        return len(levels.labels)
    return learnt[factor.text].width if factor.calls(*BASES) else 1


def width(block: Block, learnt: Learnt) -> int:
    pairs = zip(block.factors, block.reduced, strict=True)
    return prod(factor_width(factor, learnt) - reduced for factor, reduced in pairs)


def names(block: Block, learnt: Learnt) -> list[str]:
    """The first factor's columns vary fastest."""
    each = []
    for factor, reduced in zip(block.factors, block.reduced, strict=True):
        if levels := learnt.get(levels_key(factor)):
            mark = "T." if reduced else ""
            tags = [f"[{mark}{label_text(label)}]" for label in levels.labels[reduced:]]
        elif factor.calls(*BASES):
            tags = [f"[{j + 1}]" for j in range(factor_width(factor, learnt))]
        else:
            tags = [""]
        each.append([factor.text + tag for tag in tags])
    return [":".join(reversed(parts)) or "Intercept" for parts in product(*reversed(each))]


class Writer:
    """Writes a table's columns a few rows at a time, so that no second full matrix is held."""

    def __init__(self, table: Table, blocks: tuple[Block, ...], learnt: Learnt) -> None:
        self.n, self.blocks, self.learnt = table.n, blocks, learnt
        self.widths = [width(block, learnt) for block in blocks]
        self.width = sum(self.widths)
        self.values: dict[str, np.ndarray] = {}
        self.levels: dict[str, np.ndarray] = {}
        for factor in {factor for block in blocks for factor in block.factors}:
            levels: Levels | None = learnt.get(levels_key(factor))
            if levels:
                self.values[factor.text] = level_codes(table, factor, learnt, levels.labels)
                self.levels[factor.text] = np.arange(len(levels.labels))[:, None]
            else:
                x = factor.args[0] if factor.calls(*BASES) else factor
                self.values[factor.text] = table.numbers(x, learnt)

    def runs(self, shift: Array | None = None) -> Iterator[tuple[slice, Array]]:
        """Successive rows and their (P, rows) columns less ``shift``, in one reused buffer."""
        size = max(_CELLS // max(self.width, 1), _FEWEST_ROWS)
        buffer = np.empty((self.width, min(size, self.n)))
        for rows in slices(self.n, size):
            written = self.write(rows, buffer[:, : self.n - rows.start])
            if shift is not None:
                written -= shift[:, None]
            yield rows, written

    def write(self, rows: slice, out: Array | None = None) -> Array:
        if out is None:
            out = np.empty((self.width, len(range(self.n)[rows])))
        start = 0
        for block, count in zip(self.blocks, self.widths, strict=True):
            columns = None
            for factor, reduced in zip(block.factors, block.reduced, strict=True):
                own = self._columns(factor, reduced, rows)
                if columns is not None:
                    own = (own[:, None] * columns).reshape(len(own) * len(columns), out.shape[1])
                columns = own
            out[start : start + count] = 1.0 if columns is None else columns
            start += count
        return out

    def _columns(self, factor: Node, reduced: bool, rows: slice) -> np.ndarray:
        values = self.values[factor.text][rows]
        if factor.text in self.levels:
            return values == self.levels[factor.text][reduced:]
        return self.learnt[factor.text].columns(values) if factor.calls(*BASES) else values[None]
