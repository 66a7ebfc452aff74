"""Adding up rows that the driver holds."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from murena.learn.design import Floats, Ints
from murena.learn.kernels import kernel

_ZERO, _ONE, _TWO, _FOUR = np.array([0, 1, 2, 4], np.uint64)
_FEWEST_ROWS, _MOST_ROWS, _BLOCK_SUMS = 16, 256, 3072


def _vector_adder(lanes: int) -> Any:
    """target[at : at + lanes] += source[start : start + lanes] as one instruction, which numba's loops do not reach."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def address(place: int) -> Any:
            data = context.make_array(signature.args[place])(context, builder, values[place]).data
            vector = ir.VectorType(ir.DoubleType(), lanes)
            return builder.bitcast(builder.gep(data, [values[place + 1]]), vector.as_pointer())

        target, source = address(0), address(2)
        builder.store(builder.fadd(builder.load(target, align=8), builder.load(source, align=8)), target, align=8)

    return intrinsic(lambda typing, target, at, source, start: (types.void(target, at, source, start), emit))


_add_two, _add_four = _vector_adder(2), _vector_adder(4)


@kernel
def gather(table: Floats, rows: Ints, columns: Ints) -> Floats:
    block = np.empty((len(rows), len(columns)))
    for place in range(len(rows)):
        line = table[rows[place]]
        for column in range(len(columns)):
            block[place, column] = line[columns[column]]
    return block


@kernel
def narrow(bins: NDArray[np.uint8], rows: Ints, variable: int, members: NDArray[np.bool_]) -> Ints:
    """The rows whose bin of a variable is a member."""
    found, count = np.empty(len(rows), np.int64), 0
    for row in rows:
        found[count] = row
        count += members[bins[row, variable]]
    return found[:count].copy()


@kernel
def fill_lines(table: Floats, rows: Ints, columns: Ints, weights: Floats, predictions: Floats) -> None:
    """Set these rows of `predictions` to their columns times `weights` [column, output]."""
    for row in rows.view(np.uint64):
        for output in range(weights.shape[1]):
            total = 0.0
            for place, column in enumerate(columns.view(np.uint64)):
                total += table[row, column] * weights[place, output]
            predictions[row, output] = total


@kernel
def add_products(
    table: Floats,
    bins: NDArray[np.uint8],
    weights: Floats,
    rows: Ints,
    by: Ints,
    columns: Ints,
    forms: Floats,
    pairs: Ints,
    sums: Floats,
) -> None:
    """Add each row's products of forms to its bin of every variable in `by`."""
    # Block by block and one variable at a time, so that the sums in hand stay in the nearest cache.
    # Unsigned indices spare numba its checks for negative ones.
    width, size = np.uint64(len(pairs)), min(max(_BLOCK_SUMS // len(pairs), _FEWEST_ROWS), _MOST_ROWS)
    places, owners = np.nonzero(forms.T)
    cells, fours, at = sums.reshape(-1), width // _FOUR, np.zeros(size, np.uint64)
    values, products, column = np.empty((len(forms), size)), np.empty(size * len(pairs)), np.empty(size)
    for start in range(0, len(rows), size):
        block = rows[start : start + size].view(np.uint64)
        count = np.uint64(len(block))
        values[:] = 0.0
        for entry in range(len(places)):
            if entry == 0 or places[entry] != places[entry - 1]:
                source = np.uint64(columns[places[entry]])
                for row in range(count):
                    column[row] = table[block[row], source]
            form, factor = np.uint64(owners[entry]), forms[owners[entry], places[entry]]
            for row in range(count):
                values[form, row] += factor * column[row]
        for row in range(count):
            column[row] = weights[block[row]]
        for pair in range(width):
            first, second = np.uint64(pairs[pair, 0]), np.uint64(pairs[pair, 1])
            for row in range(count):
                products[row * width + pair] = column[row] * values[first, row] * values[second, row]
        for place in range(len(sums)):
            if len(by):
                origin, variable = np.uint64(place * sums.shape[1]), np.uint64(by[place] % bins.shape[1])
                for row in range(count):
                    at[row] = (origin + bins[block[row], variable]) * width
            for four in range(fours):
                for row in range(count):
                    _add_four(cells, at[row] + four * _FOUR, products, row * width + four * _FOUR)
            for row in range(count if width & _TWO else _ZERO):
                _add_two(cells, at[row] + fours * _FOUR, products, row * width + fours * _FOUR)
            for row in range(count if width & _ONE else _ZERO):
                cells[at[row] + width - _ONE] += products[row * width + width - _ONE]
