"""An OpenAI-compatible endpoint, and how a reply is got from it."""

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime

import httpx

from causalworld.base.errors import InputError
from causalworld.benchmark.episodes.endings import ProviderError
from causalworld.benchmark.episodes.replies import Reply, read_reply

Message = dict[str, str]

RETRY_SECONDS = (1, 4, 15, 60)
_LONGEST_WAIT_SECONDS = 900


@dataclass(frozen=True)
class Endpoint:
    """A model behind an OpenAI-compatible chat API.

    Args:
        url: What comes before `/chat/completions`.
        model: The model's name there.
        api_key: Sent as a bearer token, and never recorded.
        settings: Added to each request, such as a temperature.
        timeout_seconds: How long a reply may take.
        retry_seconds: The pause before each new try, after a failure that may pass. The endpoint may ask for
            longer.

    >>> from causalworld.benchmark.episodes import Endpoint
    >>> Endpoint("http://127.0.0.1:8000/v1", "my-model", settings={"temperature": 0.2}).timeout_seconds
    600
    """

    url: str
    model: str
    api_key: str | None = field(default=None, repr=False)
    settings: Mapping[str, object] = field(default_factory=dict)
    timeout_seconds: float = 600
    retry_seconds: tuple[float, ...] = RETRY_SECONDS

    def __post_init__(self) -> None:
        try:
            url = httpx.URL(self.url)
        except httpx.InvalidURL as error:
            raise InputError(f"the endpoint {self.url!r} is not a URL: {error}") from None
        if url.scheme not in ("http", "https") or not url.host:
            raise InputError(f"the endpoint {self.url!r} must start with http:// or https:// and a host")
        if self.api_key and not (self.api_key.isascii() and self.api_key.isprintable()):
            raise InputError("the API key may hold printable ASCII only")
        if not self.timeout_seconds > 0:
            raise InputError(f"the timeout must be above 0, not {self.timeout_seconds}")
        try:
            json.dumps(dict(self.settings), allow_nan=False)
        except (TypeError, ValueError) as error:
            raise InputError(f"the settings cannot be sent as JSON: {error}") from None


def ask(client: httpx.Client, endpoint: Endpoint, messages: list[Message]) -> Reply | ProviderError:
    """The model's next reply, or the error that came in its place, without the key."""
    pauses = list(endpoint.retry_seconds)
    while True:
        try:
            return read_reply(_post(client, endpoint, messages))
        except ProviderError as error:
            if not (error.may_pass and pauses) or error.wait_seconds > _LONGEST_WAIT_SECONDS:
                said = error.said.replace(endpoint.api_key, "[key]") if endpoint.api_key else error.said
                return ProviderError(said, error.status)
            time.sleep(max(pauses.pop(0), error.wait_seconds))


def _post(client: httpx.Client, endpoint: Endpoint, messages: list[Message]) -> str:
    url = httpx.URL(endpoint.url)
    route = url.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
    # A stream counts its tokens only if it is asked to.
    counting = {"stream_options": {"include_usage": True}} if endpoint.settings.get("stream") else {}
    slow = ProviderError(f"the endpoint took more than {endpoint.timeout_seconds:g} s; raise --timeout")
    deadline, body = time.monotonic() + endpoint.timeout_seconds, []
    try:
        with client.stream(
            "POST",
            url.copy_with(path=route),
            json={**counting, **endpoint.settings, "model": endpoint.model, "messages": messages},
            headers={"Authorization": f"Bearer {endpoint.api_key}"} if endpoint.api_key else {},
            timeout=endpoint.timeout_seconds,
        ) as response:
            # The client's own timeout is for each read, which a trickle of blanks never meets.
            for text in response.iter_text():
                body.append(text)
                if time.monotonic() > deadline:
                    raise slow
    except httpx.ReadTimeout:
        raise slow from None
    except httpx.HTTPError as error:
        raise ProviderError(f"cannot reach the endpoint: {error}") from None
    if not response.is_success:
        cause = f"the endpoint answered {response.status_code}: {''.join(body)}"
        raise ProviderError(cause, response.status_code, _asked_wait(response.headers.get("retry-after", "")))
    return "".join(body)


def _asked_wait(retry_after: str) -> float:
    """The header holds seconds or a date."""
    with suppress(ValueError):
        return float(retry_after)
    with suppress(ValueError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0
