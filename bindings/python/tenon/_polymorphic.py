"""Programs whose arguments' shapes vary."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tenon._client import Client, Executable, Program, compile

KEPT_EXECUTABLES = 128


class Polymorphic:
    """A shape-polymorphic program, compiled for each set of shapes that it is called with.

    The options are those of `Client.compile`.
    """

    def __init__(
        self, program: Program, client: Client | None = None, **options: Any
    ) -> None:
        compiler = client.compile if client else compile

        @functools.lru_cache(KEPT_EXECUTABLES)
        def specialize(*shapes: tuple[int, ...]) -> Executable:
            return compiler(program, shapes=shapes, **options)

        self.specialize = specialize

    def __call__(self, *arguments: ArrayLike) -> tuple[NDArray[Any], ...]:
        return self.specialize(*map(np.shape, arguments))(*arguments)
