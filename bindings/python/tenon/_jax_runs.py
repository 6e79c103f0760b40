"""JAX's unfinished runs: their failures, Ctrl-C, and the interpreter's end."""

import atexit
import contextlib
import ctypes
import functools
import signal
from collections.abc import Callable, Iterator
from typing import Any

import jax

from tenon._library import Code, decode, library
from tenon._paths import pjrt_library

_MILLISECONDS_TO_END_AT_EXIT = 2000


@functools.cache
def _adapter() -> ctypes.PyDLL:
    """Returns the PJRT adapter, with the functions of its `python.h`."""
    adapter = ctypes.PyDLL(str(pjrt_library()))
    adapter.TenonPython_TakeUnseenFailure.restype = ctypes.c_char_p
    shielded = adapter.TenonPython_CallShielded
    shielded.argtypes = (ctypes.c_void_p, ctypes.py_object, ctypes.py_object)
    shielded.restype = ctypes.py_object
    return adapter


def call_shielded(callback: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a callback that may still be running when the interpreter ends."""
    call = ctypes.pythonapi.PyObject_CallObject
    return _adapter().TenonPython_CallShielded(call, callback, arguments)


@ctypes.CFUNCTYPE(ctypes.c_int32)
def _is_interruptible() -> bool:
    """A program with a handler of its own may want its runs to go on."""
    handler = signal.getsignal(signal.SIGINT)
    return handler is signal.default_int_handler or not callable(handler)


class _LastAtExit:
    """Ends Tenon's work while callbacks can still use the interpreter.

    Any exit handler may need that work. Python drops the handlers when it has called
    them all, so only a destructor comes after those that were registered earlier.
    """

    def __call__(self) -> None:
        pass

    def __del__(self) -> None:
        _adapter().TenonPython_Attach(None)
        library().tenon_drain(_MILLISECONDS_TO_END_AT_EXIT)


def attach() -> None:
    _adapter().TenonPython_Attach(_is_interruptible)
    atexit.register(_LastAtExit())


def raise_interrupts_first(error_type: Any) -> None:
    """Has the wait for a run that Ctrl-C cancels raise KeyboardInterrupt, not its error.

    Python runs a pending signal handler when it enters a function such as this one.
    """
    initialize = error_type.__init__

    def __init__(error: Exception, *args: Any, **options: Any) -> None:
        initialize(error, *args, **options)

    error_type.__init__ = __init__


@contextlib.contextmanager
def _raising_unseen_failures() -> Iterator[None]:
    """Raises the oldest failure of a run with callbacks that the user has not yet seen.

    It takes the place of what JAX's tokens have to say about such runs.
    """
    try:
        yield
    except Exception as raised:
        errors = getattr(raised, "exceptions", [raised])  # JAX may raise a group.
        messages = (str(error).encode(errors="replace") for error in errors)
        if not all(map(_adapter().TenonPython_IsNotedFailure, messages)):
            raise
    code = ctypes.c_int32()
    if message := _adapter().TenonPython_TakeUnseenFailure(ctypes.byref(code)):
        raise jax.errors.JaxRuntimeError(f"{Code(code.value).name}: {decode(message)}")


def report_failures_once(token_set: Any) -> None:
    """Changes the class that keeps the last token of each ordered effect and device."""
    wait_for_all = token_set.block_until_ready
    token_for = token_set.get_token_input

    def block_until_ready(tokens: Any) -> None:
        with _raising_unseen_failures():
            wait_for_all(tokens)

    def get_token_input(tokens: Any, effect: Any, *args: Any) -> Any:
        try:
            return token_for(tokens, effect, *args)
        except jax.errors.JaxRuntimeError:
            tokens.current_tokens.pop(effect, None)
            with _raising_unseen_failures():
                raise
        return token_for(tokens, effect, *args)

    token_set.block_until_ready = block_until_ready
    token_set.get_token_input = get_token_input
