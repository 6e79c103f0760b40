"""Every private name of JAX's that Tenon uses.

Each feature looks its names up by itself, so a JAX that has moved one loses only that.
"""

import contextlib
import enum
import functools
import pkgutil
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import jax


class Private(enum.Enum):
    # Backends.
    BACKENDS = "jax._src.xla_bridge:_backends"
    BACKEND_REGISTRATIONS = "jax._src.xla_bridge:_backend_factories"
    REGISTER_PLUGIN = "jax._src.xla_bridge:register_plugin"
    COMPILE = "jax._src.compiler:backend_compile_and_load"
    COMPILED_TEXT = "jax._src.stages:Executable.as_text"
    LOWERED_COSTS = "jax._src.interpreters.pxla:MeshComputation.cost_analysis"

    # Lowering.
    GENERIC_RULES = "jax._src.interpreters.mlir:_lowerings"
    PLATFORM_RULES = "jax._src.interpreters.mlir:_platform_specific_lowerings"
    SHAPE_AS_OPERAND = "jax._src.interpreters.mlir:eval_dynamic_shape_as_tensor"
    CALL_EXPORTED = "jax._src.export._export:call_exported_p"
    EXPORTABLE_TARGETS = (
        "jax._src.export._export:_CUSTOM_CALL_TARGETS_GUARANTEED_STABLE"
    )

    # Waiting, and failures.
    ARRAY = "jax._src.array:ArrayImpl"
    WAIT_FOR_ARRAYS = "jaxlib.xla_client:batched_block_until_ready"
    TOKENS = "jax._src.dispatch:RuntimeTokenSet"

    # The FFI, and custom partitioning.
    XLA_TARGETS = "jaxlib._jax:custom_call_targets"
    XLA_REGISTER_TARGET = "jaxlib._jax:register_custom_call_target"
    XLA_REGISTER_TYPE = "jaxlib._jax:register_custom_type"
    ON_TARGET = "jaxlib.xla_client:register_custom_call_handler"
    ON_TYPE = "jaxlib.xla_client:register_custom_type_handler"
    BUFFER_CALLBACK = "jax._src.buffer_callback:buffer_callback_p"
    CALLBACK_CONTEXT = "jaxlib._jax:ffi.ExecutionContext"
    PARTITION = "jax._src.custom_partitioning:_custom_partitioning_partition"
    ENCODE_INSPECTOR = "jaxlib.xla_client:encode_inspect_sharding_callback"
    HLO_SHARDING = "jaxlib.xla_client:HloSharding"
    HLO_SHAPE = "jaxlib.xla_client:Shape"

    # What JAX keeps to the platforms that it knows, of which `tenon` is none.
    DONATING_PLATFORMS = "jax._src.interpreters.mlir:_platforms_with_donation"
    IS_CACHE_USED = "jax._src.compilation_cache:is_cache_used"
    EMIT_CALLBACK = "jax._src.callback:emit_python_callback"
    CHECK = "jax._src.checkify:check_p"
    DEBUG_CALLBACK = "jax._src.debugging:debug_callback_p"
    DEBUG_PRINT = "jax._src.debugging:debug_print_p"

    def get(self) -> Any:
        return pkgutil.resolve_name(self.value)

    def wrap(self, wrapper: Callable[..., Any]) -> None:
        """Replaces a function. The wrapper gets it before the caller's arguments."""
        module, path = self.value.split(":")
        owner, _, name = path.rpartition(".")
        original = self.get()

        @functools.wraps(original)
        def wrapped(*args: Any, **options: Any) -> Any:
            return wrapper(original, *args, **options)

        setattr(pkgutil.resolve_name(f"{module}:{owner}"), name, wrapped)


@contextlib.contextmanager
def feature(lost: str) -> Iterator[None]:
    """Turns a failure to use JAX's private names into a warning about what is lost."""
    try:
        yield
    except (ImportError, AttributeError, LookupError, TypeError) as error:
        message = f"With JAX {jax.__version__}, Tenon runs without {lost}: {error!r}"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
