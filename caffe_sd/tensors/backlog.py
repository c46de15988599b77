"""Kernels that have been asked for and not yet run.

A kernel drives the interpreter out of the processor's caches, so Python between kernels runs at a
third of its speed. While the backlog is open, a back end may collect kernels and run them later,
in order. Their tensors must then be left alone: whoever needs the values closes it first.
"""

import threading
from collections.abc import Callable


class _Backlog(threading.local):
    is_open = False
    #: Set by the back end while it has kernels to run.
    catch_up: Callable[[], None] | None = None

    def close(self) -> None:
        """Runs what is waiting. Later kernels run at once, until it is opened again."""
        self.is_open = False
        if self.catch_up:
            self.catch_up()

    def open_if(self, condition: bool) -> None:
        if condition:
            self.is_open = True
        elif self.is_open:
            self.close()


backlog = _Backlog()
