"""Keeps the world going in real time, whatever the test is doing."""

import threading
from collections.abc import Callable


class Background:
    """Calls `step` again and again, in a thread, until it raises."""

    def __init__(self, step: Callable[[], None]) -> None:
        self._step, self._stepped = step, threading.Condition()
        self._error: Exception | None = None
        self._is_stopping = False
        self._thread = threading.Thread(target=self._loop, name="robo_sim", daemon=True)
        self._thread.start()

    def await_step(self) -> None:
        """Until one more is done. If one has raised, so does this."""
        with self._stepped:
            if not self._error:
                self._stepped.wait()
        if self._error:
            raise self._error

    def stop(self) -> None:
        """After the step that is under way."""
        self._is_stopping = True
        self._thread.join()

    def _loop(self) -> None:
        while not self._error:
            try:
                if self._is_stopping:
                    raise RuntimeError("the run is over")
                self._step()
            except Exception as error:
                self._error = error
            with self._stepped:
                self._stepped.notify_all()
