"""Reads one HTTP response."""

from collections.abc import Callable

_OK = b"HTTP/1.1 200 OK\r\n"


class Response:
    def __init__(self) -> None:
        self.status, self.is_complete, self.keeps_alive = 0, False, False
        self.body: list[bytes] = []


def read(receive: Callable[[], bytes]) -> Response:
    """Raises `OSError`, also for what is no HTTP."""
    first = receive()
    return plain(first, receive) or parsed(first, receive)


def plain(first: bytes, receive: Callable[[], bytes]) -> Response | None:
    """A success as the service itself frames it, which saves a hook the import of a parser. None for all else."""
    head, is_whole, body = first.partition(b"\r\n\r\n")
    head = head.lower()
    length = head.partition(b"\r\ncontent-length: ")[2].partition(b"\r\n")[0]
    if not (
        is_whole
        and first.startswith(_OK)
        and head.count(b"content-length") == 1
        and not (b"transfer-encoding" in head or b"connection" in head or b"upgrade" in head)
        and length.isdigit()
        and len(length) < 12
        and (missing := int(length) - len(body)) >= 0
    ):
        return None
    response = Response()
    response.body.append(body)
    while missing > 0 and (part := receive()):
        response.body.append(part)
        missing -= len(part)
    if missing:
        raise ConnectionError("it closed the connection" if missing > 0 else "it sent more than it announced")
    response.status, response.is_complete, response.keeps_alive = 200, True, True
    return response


class _Parsed(Response):
    """With the callbacks of the parser."""

    def __init__(self) -> None:
        import httptools

        super().__init__()
        self.parser = httptools.HttpResponseParser(self)

    def on_headers_complete(self) -> None:
        self.status, self.keeps_alive = self.parser.get_status_code(), self.parser.should_keep_alive()

    def on_body(self, part: bytes) -> None:
        self.body.append(part)

    def on_message_complete(self) -> None:
        self.is_complete = self.status >= 200


def parsed(first: bytes, receive: Callable[[], bytes]) -> Response:
    import httptools

    response, received = _Parsed(), first
    try:
        while received:
            response.parser.feed_data(received)
            received = b"" if response.is_complete else receive()
    except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
        raise ConnectionError(str(error) or type(error).__name__) from None
    # A proxy can end its answer by closing. If that cuts it short, it is no JSON.
    if not response.is_complete and (response.keeps_alive or not response.status):
        raise ConnectionError("it closed the connection")
    del response.parser  # They refer to each other, and a large body should not wait for a collection.
    return response
