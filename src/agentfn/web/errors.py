"""Why a request is refused."""

from starlette.exceptions import HTTPException


class Refused(HTTPException):
    def __init__(self, status: int, message: str, field: str = "", **headers: str) -> None:
        super().__init__(status, message, headers)
        self.field = field


def bad_field(field: str, problem: str) -> Refused:
    return Refused(422, f"{field}: {problem}", field)


def not_found(what: str) -> Refused:
    """A 404, also for what belongs to another user, so that its existence is not revealed."""
    return Refused(404, f"there is no such {what}")
