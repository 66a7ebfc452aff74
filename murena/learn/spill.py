"""Sums over rows that wait in a temporary file, so that memory does not grow with their number."""

import os
from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np

from murena.learn.design import Design, Floats, Ints
from murena.learn.memory import MemoryRows
from murena.learn.sums import Gram, Histogram

_CHUNK_BYTES = 1 << 22


class Spill:
    def __init__(self, design: Design, file: IO[bytes]) -> None:
        self.design, self._file = design, file
        shapes = [("table", "f8", (design.outputs.stop,)), ("bins", "u1", (len(design.variables) + 1,))]
        self._record = np.dtype(shapes, align=True)
        self.row_size = self._record.itemsize

    def add(self, rows: MemoryRows, chosen: Ints) -> None:
        records = np.zeros(len(chosen), self._record)
        records["table"], records["bins"] = rows.table[chosen], rows.bins[chosen]
        self._file.seek(0, os.SEEK_END)
        self._file.write(records.tobytes())

    def chunks(self) -> Iterator[MemoryRows]:
        self._file.seek(0)
        while data := self._file.read(_CHUNK_BYTES - _CHUNK_BYTES % self.row_size):
            records = np.frombuffer(data, self._record)
            yield MemoryRows(self.design, records["table"].copy(), records["bins"].copy(), np.ones(len(records)), ())

    def add_sums(self, requests: Sequence[Gram | Histogram], answers: Sequence[Floats]) -> None:
        """Adds these rows' part to each answer, in one pass over the file."""
        for rows in self.chunks() if requests else ():
            present = [number for number, request in enumerate(requests) if len(rows.rows(request.region))]
            for number, part in zip(present, rows.sums([requests[number] for number in present]), strict=True):
                np.add(answers[number], part, out=answers[number])
