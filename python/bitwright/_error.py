from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bitwright._native import Report


class Error(Exception):
    """The model, the data or an option cannot be used, or the result failed its check.

    `exit_code` is what the command would have exited with. `report` is set when a check failed.
    """

    __module__ = "bitwright"

    def __init__(self, message: str, exit_code: int = 1, report: Report | None = None) -> None:
        super().__init__(message)
        self.exit_code = exit_code
        self.report = report

    def __reduce__(self) -> tuple[type[Error], tuple[str, int]]:
        # Lets the error leave a worker process. The report cannot be pickled, and stays behind.
        return Error, (str(self), self.exit_code)
