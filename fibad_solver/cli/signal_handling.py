"""Interrupting a command on a signal or at its time limit, with an exception, so that cleanup code runs."""

import _thread
import contextlib
import signal
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from types import FrameType

_GRACE_SECONDS = 1.0
"""Time after the deadline in which a command can stop by itself and print its partial result."""
_RETRY_SECONDS = 0.01
_UNINTERRUPTIBLE_PACKAGES = ("llvmlite.", "pysat.")
"""An exception inside these wrappers of C++ objects can free an object twice, or be discarded by a finalizer."""


class SignalInterrupt(KeyboardInterrupt):
    """Its argument is the number of a signal. As a `KeyboardInterrupt`, it triggers the same cleanup as Ctrl-C."""


def interrupt_on_signals() -> contextlib.AbstractContextManager[None]:
    """Inside a `with` block, raise `SignalInterrupt` on SIGINT, SIGTERM and SIGHUP, unless the signal is ignored."""

    def raise_interrupt(signal_number: int) -> None:
        raise SignalInterrupt(signal_number)

    numbers = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]
    return _handle_signals(
        [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN], raise_interrupt
    )


@contextlib.contextmanager
def enforce_time_limit(seconds: float | None) -> Iterator[None]:
    """Give all jobs in this block one deadline, and interrupt any phase that does not check the deadline itself."""
    if seconds is None:
        yield
        return
    from fibad_solver.kernels.numba_internals import is_compiling
    from fibad_solver.runtime.budget import Budget

    budget = Budget(time_limit=seconds)
    # `interrupt_main` only runs the handler: no real signal is sent.
    timer = threading.Timer(
        min(seconds + _GRACE_SECONDS, threading.TIMEOUT_MAX), _thread.interrupt_main, [signal.SIGABRT]
    )
    # An interrupted compilation is not cached, so a command with a short limit would never finish it.
    with budget.activate(), _handle_signals([signal.SIGABRT], lambda _: budget.check(), is_compiling):
        timer.start()
        try:
            yield
        finally:
            timer.cancel()


@contextlib.contextmanager
def _handle_signals(
    signal_numbers: Iterable[int], handler: Callable[[int], None], must_defer: Callable[[], bool] = lambda: False
) -> Iterator[None]:
    """Call `handler` on each signal, but defer it while `must_defer()` is true or `_UNINTERRUPTIBLE_PACKAGES` run."""

    def handle_or_defer(signal_number: int, current_frame: FrameType | None) -> None:
        modules = (str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_stack(current_frame))
        if must_defer() or any(module.startswith(_UNINTERRUPTIBLE_PACKAGES) for module in modules):
            threading.Timer(_RETRY_SECONDS, _thread.interrupt_main, [signal_number]).start()
        else:
            handler(signal_number)

    with contextlib.ExitStack() as stack:
        # Only the main thread can set handlers.
        for number in signal_numbers if threading.current_thread() is threading.main_thread() else ():
            # The previous handler is None if C code installed it, as faulthandler does. Python cannot restore that one.
            previous_handler = signal.signal(number, handle_or_defer)
            stack.callback(signal.signal, number, signal.SIG_DFL if previous_handler is None else previous_handler)
        yield
