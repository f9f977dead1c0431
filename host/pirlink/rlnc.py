"""Encoder and decoder for systematic random linear network coding (RLNC) over GF(256)."""

from array import array
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

import pircore


def encode(
    symbols: ArrayLike, count: int, generation: int = 0, first_index: int | None = None
) -> NDArray[np.uint8]:
    """Return repair symbols, as a node computes them.

    Args:
        symbols: The source symbols: uint8 of shape (k, size), with k from 1 to 255 and size from
            12 to 240.
        count: Number of repair symbols.
        generation: Seed of the coefficients, 0 to 8191.
        first_index: Index of the first repair symbol; k by default. Indices end at 1023.

    Returns:
        An array of shape (count, size).

    Raises:
        ValueError: An argument is out of range.
    """
    source = _convert_symbols(symbols)
    k, size = source.shape
    repair, scratch = np.empty((count, size), np.uint8), bytearray(pircore.SCRATCH_BYTES)
    first_index = k if first_index is None else first_index
    pircore.rlnc_encode(repair, source, scratch, k, size, generation, first_index, count)
    return repair


def decode(
    indices: Iterable[int], symbols: ArrayLike, k: int, generation: int = 0
) -> NDArray[np.uint8]:
    """Recover the source symbols from any `k` linearly independent symbols.

    Args:
        indices: The index of each symbol. Those below `k` are source symbols.
        symbols: uint8 with one row per index.
        k: Number of source symbols.
        generation: The seed that was passed to `encode`.

    Returns:
        An array of shape (k, size).

    Raises:
        ValueError: An argument is out of range, or fewer than `k` symbols are independent.
    """
    received = _convert_symbols(symbols)
    decoder = Decoder(k, received.shape[1], generation)
    decoder.add_many(indices, received.tobytes())
    return np.frombuffer(bytearray(decoder.data()), np.uint8).reshape(k, -1)


def _convert_symbols(symbols: ArrayLike) -> NDArray[np.uint8]:
    values = np.ascontiguousarray(symbols)
    if values.ndim != 2 or values.dtype != np.uint8:
        raise ValueError(
            f"symbols must be uint8 with one row per symbol, not {values.dtype} of shape "
            f"{values.shape}."
        )
    return values


class Decoder:
    """Recovers one generation from any `k` linearly independent symbols, by Gaussian elimination.

    Symbols may be added in any order. Duplicates and other dependent symbols are ignored.

    Args:
        k: Number of source symbols, 1 to 255.
        size: Bytes per symbol, 12 to 240.
        generation: Seed of the repair symbols' coefficients, 0 to 8191.

    Attributes:
        rank_deficit: Number of independent symbols that are still required.

    Raises:
        ValueError: An argument is out of range.
    """

    __slots__ = ("_generation", "_k", "_state", "_symbol_bytes", "rank_deficit")

    def __init__(self, k: int, size: int, generation: int) -> None:
        self._state = bytearray(pircore.rlnc_get_state_bytes(k, size, generation))
        self._k = k
        self._symbol_bytes = size
        self._generation = generation
        self.rank_deficit = k

    def add(self, index: int, symbol: bytes) -> int:
        """Add one symbol.

        Args:
            index: 0 to 1023. An index below `k` is a source symbol, any other a repair symbol.
            symbol: Exactly `size` bytes.

        Returns:
            The rank deficit; 0 when the generation is decoded.

        Raises:
            ValueError: `index` or the length of `symbol` is invalid.
        """
        return self.add_many((index,), symbol)

    def add_many(self, indices: Iterable[int], symbols: bytes) -> int:
        """Add several symbols in one call.

        Args:
            indices: The index of each symbol, 0 to 1023.
            symbols: The concatenated symbols, `size` bytes for each index.

        Returns:
            The rank deficit; 0 when the generation is decoded.

        Raises:
            ValueError: An index or the length of `symbols` is invalid. No symbol is added.
        """
        self.rank_deficit = pircore.rlnc_decode(
            self._state, array("h", indices), symbols, self._k, self._symbol_bytes, self._generation
        )
        return self.rank_deficit

    def data(self) -> bytes:
        """Return the concatenated source symbols, `k * size` bytes.

        Raises:
            ValueError: The rank deficit is not 0.
        """
        if self.rank_deficit:
            raise ValueError(
                f"Generation {self._generation} is not decoded: rank_deficit={self.rank_deficit}; "
                "add more symbols."
            )
        return bytes(self._state[: self._k * self._symbol_bytes])
