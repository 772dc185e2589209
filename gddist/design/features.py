"""A batch's features: every term, decoded and sorted by how it is stored."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gddist.core.arrays import Ints
from gddist.design.batch_columns import BatchColumns, finite_or_missing
from gddist.design.design import Design
from gddist.design.levels import LevelEntries, Levels
from gddist.design.terms.term import DenseTerm, Term
from gddist.sources.numbers import Ragged
from gddist.sources.tiles import Columns, Tiles, columns_of


@dataclass(frozen=True)
class Features:
    tiles: Tiles
    indicators: dict[Term, Levels]
    level_entries: dict[Term, LevelEntries]
    index_entries: dict[Term, Ragged]

    def take_each(self, parts: Sequence[Ints]) -> list["Features"]:
        """The features of each list of rows."""
        return [
            Features(
                tiles,
                {term: levels.take(rows) for term, levels in self.indicators.items()},
                {term: entries.take(rows) for term, entries in self.level_entries.items()},
                {term: entries.take(rows) for term, entries in self.index_entries.items()},
            )
            for rows, tiles in zip(parts, self.tiles.take_each(parts), strict=True)
        ]


def decode_features(columns: BatchColumns, design: Design) -> Features:
    batch, dense = columns.batch, []
    indicators: dict[Term, Levels] = {}
    level_entries: dict[Term, LevelEntries] = {}
    index_entries: dict[Term, Ragged] = {}
    for term in design.decoded_terms:
        if isinstance(term, DenseTerm):
            dense.append(Columns(np.r_[design.dense_spans[term]], term.decode(columns)))
        elif isinstance(decoded := term.decode(columns), Levels):
            indicators[term] = decoded
        elif isinstance(decoded, LevelEntries):
            level_entries[term] = decoded
        else:
            index_entries[term] = decoded
    if not (tiles := batch.tiles):
        dense += columns_of(batch.table.select(list(design.plain_numbers)), design.plain_numbers, {})
        tiles = Tiles.of(len(batch.row_ids), dense)
    if doubtful := set(tiles.doubtful_slots()):
        for name, slot in design.plain_numbers.items():
            if slot in doubtful:
                columns.note_gaps(name, finite_or_missing(batch, name, tiles.column(slot)))
    return Features(tiles, indicators, level_entries, index_entries)
