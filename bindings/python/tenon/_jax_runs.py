"""JAX's unfinished runs: their callbacks and failures, Ctrl-C, and the interpreter's end."""

import atexit
import contextlib
import ctypes
import enum
import functools
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax

from tenon._jax_adapter import adapter
from tenon._jax_backend import is_tenon
from tenon._jax_private import Private, feature
from tenon._library import MILLISECONDS_BETWEEN_SIGNALS, Code, decode, library

_MILLISECONDS_TO_END_AT_EXIT = 2000
# A thread that Python has joined takes a moment more to end.
_SECONDS_FOR_THREADS_TO_END = 0.2


class _Whose(enum.IntEnum):
    THIS_THREAD = 0
    ENDED_THREADS = 1
    ALL_THREADS = 2


class _ThreadState(threading.local):
    is_in_callback = False
    is_reading_tokens = False


_thread = _ThreadState()


@contextlib.contextmanager
def _thread_is(state: str) -> Iterator[None]:
    before = getattr(_thread, state)
    setattr(_thread, state, True)
    try:
        yield
    finally:
        setattr(_thread, state, before)


def watch_runs() -> None:
    atexit.register(_LastAtExit())

    with feature("reporting each failed callback exactly once"):
        _watch_errors(jax.errors.JaxRuntimeError)
        _report_failures_once(Private.TOKENS.get())

    # This needs `unsafe_buffer_pointer` as jaxlib has it, so it comes before the change below.
    with feature("an error for a callback that waits for its own run"):
        _guard_waits(Private.ARRAY.get())

    with feature("unsafe_buffer_pointer on an array that waits for a callback"):
        _wait_before_taking_addresses(Private.ARRAY.get())


def in_callback() -> contextlib.AbstractContextManager[None]:
    return _thread_is("is_in_callback")


@functools.cache
def _shield() -> Any:
    """Unlike the adapter's other functions, this one keeps the interpreter's lock."""
    objects = ctypes.py_object
    prototype = ctypes.PYFUNCTYPE(objects, ctypes.c_void_p, objects, objects)
    return prototype(("TenonPython_CallShielded", adapter()))


def call_back(callback: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a callback, which may still be running when the interpreter ends."""
    with in_callback():
        return _shield()(ctypes.pythonapi.PyObject_CallObject, callback, arguments)


def _is_live_on_tenon(array: Any) -> bool:
    return not array.is_deleted() and is_tenon(next(iter(array.devices())).client)


def _guard_waits(array_type: Any) -> None:
    """Has a callback's wait for what its own run computes raise an error."""
    address_of = array_type.unsafe_buffer_pointer

    def check(array: Any) -> None:
        adapter().TenonPython_AskAboutWaits(True)
        try:
            for shard in array.addressable_shards:
                address_of(shard.data)
        finally:
            adapter().TenonPython_AskAboutWaits(False)

    def check_and_wait(wait: Any, awaited: Any) -> Any:
        if _thread.is_in_callback:
            arrays = awaited if isinstance(awaited, list) else [awaited]
            for array in filter(_is_live_on_tenon, arrays):
                check(array)
        return wait(awaited)

    def guarded(wait: Any) -> Any:
        # This is on the path of every wait, so it spares the others a call.
        return lambda array: (
            check_and_wait(wait, array) if _thread.is_in_callback else wait(array)
        )

    array_type.block_until_ready = guarded(array_type.block_until_ready)
    array_type._value = property(guarded(array_type._value.fget))
    Private.WAIT_FOR_ARRAYS.wrap(check_and_wait)


def _wait_before_taking_addresses(array_type: Any) -> None:
    """A result gets its memory when its run starts, which may be after a callback.

    jaxlib would wait for that while it holds the interpreter's lock.
    """
    address_of = array_type.unsafe_buffer_pointer

    def unsafe_buffer_pointer(array: Any) -> Any:
        if _is_live_on_tenon(array):
            array.block_until_ready()
        return address_of(array)

    array_type.unsafe_buffer_pointer = unsafe_buffer_pointer


def is_interruptible() -> bool:
    """A program with a handler of its own may want its runs to go on."""
    handler = signal.getsignal(signal.SIGINT)
    return handler is signal.default_int_handler or not callable(handler)


def _await_callbacks(whose: _Whose, seconds: float = float("inf")) -> None:
    deadline = time.monotonic() + seconds
    while not adapter().TenonPython_AwaitRuns(whose, MILLISECONDS_BETWEEN_SIGNALS):
        if time.monotonic() > deadline:
            return


def _await_callbacks_of_ended_threads() -> None:
    """JAX waits at exit for the main thread's effects alone."""
    _await_callbacks(_Whose.ALL_THREADS, _SECONDS_FOR_THREADS_TO_END)
    _await_callbacks(_Whose.ENDED_THREADS)


class _LastAtExit:
    """Ends Tenon's work while callbacks can still use the interpreter.

    Any exit handler may need that work. Python drops the handlers when it has called
    them all, so only a destructor comes after those that were registered earlier.
    """

    def __call__(self) -> None:
        _await_callbacks_of_ended_threads()

    def __del__(self) -> None:
        adapter().TenonPython_Attach(None)
        library().tenon_drain(_MILLISECONDS_TO_END_AT_EXIT)


def _message_of(error: BaseException) -> bytes:
    return str(error).encode(errors="replace")


def _watch_errors(error_type: Any) -> None:
    """Notes each failure that is raised to the user.

    Python runs a pending signal handler when it enters a function such as this one. So
    the wait for a run that Ctrl-C cancels raises KeyboardInterrupt, not the run's error.
    """
    initialize = error_type.__init__

    def __init__(error: Exception, *args: Any, **options: Any) -> None:
        initialize(error, *args, **options)
        if not _thread.is_reading_tokens:
            adapter().TenonPython_NoteSeen(_message_of(error))

    error_type.__init__ = __init__


def _is_noted(raised: Exception) -> bool:
    """Whether JAX's tokens tell only of failures that the adapter keeps track of."""
    errors = getattr(raised, "exceptions", [raised])  # JAX may raise a group.
    return all(adapter().TenonPython_IsNotedFailure(_message_of(e)) for e in errors)


def _raise_unseen_failure() -> None:
    code = ctypes.c_int32()
    if message := adapter().TenonPython_TakeUnseenFailure(ctypes.byref(code)):
        raise jax.errors.JaxRuntimeError(f"{Code(code.value).name}: {decode(message)}")


def _report_failures_once(token_set: Any) -> None:
    """Changes the class that keeps the last token of each ordered effect and device."""
    wait_for_all = token_set.block_until_ready
    token_for = token_set.get_token_input

    def block_until_ready(tokens: Any) -> None:
        _await_callbacks(_Whose.THIS_THREAD)  # An interrupted call leaves no token.
        try:
            with _thread_is("is_reading_tokens"):
                wait_for_all(tokens)
        except Exception as raised:
            if not _is_noted(raised):
                raise
        _raise_unseen_failure()

    def get_token_input(tokens: Any, effect: Any, *args: Any) -> Any:
        try:
            with _thread_is("is_reading_tokens"):
                return token_for(tokens, effect, *args)
        except jax.errors.JaxRuntimeError as raised:
            tokens.current_tokens.pop(effect, None)
            if not _is_noted(raised):
                raise
        _raise_unseen_failure()
        return token_for(tokens, effect, *args)

    token_set.block_until_ready = block_until_ready
    token_set.get_token_input = get_token_input
