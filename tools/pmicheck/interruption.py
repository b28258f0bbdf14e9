"""Ctrl-C as a request to stop reading, so that what was read is still judged and saved."""

import signal

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Interruption:
    """Inside a `with`, calling it tells whether one of the signals has come."""

    def __init__(self) -> None:
        self.signal = 0

    def __call__(self) -> bool:
        return bool(self.signal)

    def __enter__(self) -> "Interruption":
        wanted = (number for number in SIGNALS if signal.getsignal(number) != signal.SIG_IGN)
        self._previous = {number: signal.signal(number, self._note) for number in wanted}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _note(self, number: int, _: object) -> None:
        self.signal = number
