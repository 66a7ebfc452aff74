"""Sums over rows that the driver holds."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from murena.learn.design import Design, Floats, Ints, Variable
from murena.learn.kernels import adding
from murena.learn.sums import Cut, Gram, Histogram, Piece, Region, ints
from murena.model.tree import Input

_CHUNK = 8192  # fixed, so that the order of summation does not depend on the number of cores
_WORTH_THREADS = 1_500_000  # additions


@cache
def threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(os.cpu_count() or 1, 8), "murena")


def load_kernels() -> None:
    """numba takes about half a second to set itself up at the first call of any."""
    adding.gather(np.zeros((1, 1)), ints([0]), ints([0]))


@lru_cache(maxsize=4096)
def members(cut: Cut) -> NDArray[np.bool_]:
    """For each bin, whether the cut holds it."""
    return np.unpackbits(np.frombuffer(cut.bins.to_bytes(32, "little"), np.uint8), bitorder="little").astype(bool)


def bin_numbers(variable: Variable, values: Floats) -> NDArray[np.uint8]:
    found = values if variable.categories is not None else 1 + np.searchsorted(variable.edges, values)
    return np.where(np.isnan(values), 0, found).astype(np.uint8)


@dataclass(eq=False)
class MemoryRows:
    design: Design
    table: Floats
    """[row, column]"""
    bins: NDArray[np.uint8]
    """[row, variable], with the fold last."""
    weights: Floats
    values: Sequence[Floats]
    """Each variable's values, NaN for NULL."""
    _regions: dict[Region, Ints] = field(default_factory=dict)

    @classmethod
    def of(cls, design: Design, values: Sequence[Floats], target: Floats, folds: Floats) -> "MemoryRows":
        """`target` holds class numbers, from 1, if the design has classes."""
        columns, bins = np.empty((design.outputs.stop, len(target))), np.empty((len(values) + 1, len(target)), np.uint8)
        for number, (variable, each) in enumerate(zip(design.variables, values, strict=True)):
            bins[number] = bin_numbers(variable, each)
        bins[-1], columns[0] = folds, 1.0
        for column, regressor in enumerate(design.regressors, 1):
            columns[column] = (_input_values(design, values, column) - regressor.centre) / regressor.scale
        if design.classes:
            columns[design.first_output :] = target == np.arange(1, design.classes + 1)[:, None]
        else:
            columns[-1] = (target - design.centre) / design.scale
        return cls(design, np.ascontiguousarray(columns.T), np.ascontiguousarray(bins.T), np.ones(len(target)), values)

    def rows(self, region: Region) -> Ints:
        if region not in self._regions:
            if region:
                wider, cut = self.rows(region[:-1]), region[-1]
                self._regions[region] = adding.narrow(self.bins, wider, cut.variable, members(cut))
            else:
                self._regions[region] = np.arange(len(self.table))
        return self._regions[region]

    def within(self, rows: Ints) -> "MemoryRows":
        """Only these rows, which may repeat. The tables are shared, and the regions found so far are not."""
        return replace(self, _regions={(): rows})

    def redesigned(self, design: Design) -> "MemoryRows":
        return replace(self, design=design)

    def sums(self, requests: Sequence[Gram | Histogram]) -> list[Floats]:
        tasks = [
            (number, rows[start : start + _CHUNK])
            for number, rows in enumerate(self.rows(request.region) for request in requests)
            for start in range(0, max(len(rows), 1), _CHUNK)
        ]
        is_large = len(tasks) > 1 and sum(len(rows) * _width(requests[n]) for n, rows in tasks) > _WORTH_THREADS
        parts = (threads().map if is_large else map)(lambda task: self._add(requests[task[0]], task[1]), tasks)
        answers: list[Floats] = []
        for (number, _), part in zip(tasks, parts, strict=True):
            if number < len(answers):
                answers[number] += part
            else:
                answers.append(part)
        return answers

    def block(self, rows: Ints, columns: Ints) -> Floats:
        return adding.gather(self.table, rows, columns)

    def predict(self, pieces: Sequence[Piece]) -> Floats:
        """[row, output]; NaN where no piece applies."""
        predictions = np.full((len(self.table), len(self.design.outputs)), np.nan)
        for piece in pieces:
            weights = np.ascontiguousarray(piece.weights)
            adding.fill_lines(self.table, self.rows(piece.region), piece.columns, weights, predictions)
        return predictions

    def ranges(self, requests: Sequence[Gram]) -> list[Floats]:
        columns = {int(column) for request in requests for column in request.columns}
        inputs = {column: _input_values(self.design, self.values, column) for column in columns}
        found = []
        for request in requests:
            held = [inputs[column][self.rows(request.region)] for column in request.columns]
            found.append(np.array([[each.min() for each in held], [each.max() for each in held]]))
        return found

    def errors(self, pieces: Sequence[Piece], bounds: tuple[float, float], edges: tuple[float, ...]) -> "MemoryRows":
        return self.errors_of(self.predict(pieces)[:, 0], bounds, edges)

    def errors_of(self, predictions: Floats, bounds: tuple[float, float], edges: tuple[float, ...]) -> "MemoryRows":
        rows = np.flatnonzero(~np.isnan(predictions))
        predicted = np.clip(predictions[rows], *bounds)
        error = self.table[rows, -1] - predicted
        return MemoryRows(
            self.design.of_errors(edges),
            np.column_stack([np.ones(len(rows)), error, predicted, np.abs(error)]),
            np.column_stack([self.bins[rows, :-1], *(bin_numbers(Variable(edges), x) for x in (error, predicted))]),
            np.ones(len(rows)),
            (),
        )

    def weighted(self, pieces: Sequence[Piece], floor: float) -> "MemoryRows":
        error = np.abs(self.table[:, -1] - self.predict(pieces)[:, 0])
        return replace(self, weights=floor / np.maximum(error, floor))

    def _add(self, request: Gram | Histogram, rows: Ints) -> Floats:
        if isinstance(request, Gram):
            block = self.block(rows, request.columns)
            block *= np.sqrt(self.weights[rows])[:, None]
            if request.first is None:
                return block.T @ block
            return np.column_stack([block.T @ block[:, : request.first], np.einsum("ij,ij->j", block, block)])
        sums = np.zeros((max(len(request.by), 1), request.bins(self.design), len(request.pairs)))
        arguments = (request.by, request.columns, np.ascontiguousarray(request.forms), request.pairs)
        adding.add_products(self.table, self.bins, self.weights, rows, *arguments, sums)
        return sums


def _width(request: Gram | Histogram) -> int:
    if isinstance(request, Gram):
        return len(request.columns) * (3 + (request.first or len(request.columns)) // 16)
    return (2 + len(request.by)) * (2 + len(request.pairs))


def _input_values(design: Design, values: Sequence[Floats], column: int) -> Floats:
    item = design.regressors[column - 1].input
    return held_input(item, design.variables[item.feature], values[item.feature])


def held_input(item: Input, variable: Variable, each: Floats) -> Floats:
    """An input in its own units, from its feature's values."""
    if item.form == "missing":
        return np.isnan(each).astype(np.float64)
    if item.category is not None:
        matches: Floats = (each == variable.code(item.category)).astype(np.float64)
        return matches
    return np.clip(np.where(np.isnan(each), item.if_null, each), item.low, item.high)
