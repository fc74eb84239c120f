"""Why a request is refused."""

from starlette.exceptions import HTTPException


class Refused(HTTPException):
    def __init__(self, status: int, message: str, field: str = "") -> None:
        super().__init__(status, message)
        self.field = field


def bad_field(field: str, problem: str) -> Refused:
    return Refused(422, f"{field}: {problem}", field)


def not_found(what: str) -> Refused:
    """The same for what does not exist and for what is another user's."""
    return Refused(404, f"there is no such {what}")
