"""Why a request is not carried out."""

from robo_sim.core.errors import InputError


class RefusalError(InputError):
    """`code` names a result of simulation_interfaces. Any other InputError is OPERATION_FAILED."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
