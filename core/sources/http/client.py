"""HTTP and HTTPS requests for one source.

httpx's transports are used without its client, which reads the body of every redirect and
challenge, and unpacks gzip, with no limit.
"""

import functools
import logging
import re
import ssl
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit
from urllib.request import getproxies, proxy_bypass

import httpcore
import httpx

from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources import addresses
from rerunwatch.core.sources.chunks import CHUNK_BYTES, describe
from rerunwatch.core.sources.http.deadline import Deadline

_MAX_REDIRECTS = 10
_MAX_COOKIES = 300
_DRAINED_BYTES = 4096  # an unwanted body up to this size is cheaper than a new connection
_CONNECTIONS = httpx.Limits(max_keepalive_connections=4, keepalive_expiry=90)
_DIGEST = re.compile(r"(?:^|,)\s*(digest .*?)(?=,\s*(?:basic|digest) |$)", re.IGNORECASE)

logging.getLogger(httpcore.__name__).setLevel(logging.INFO)  # below that, it logs headers


class Web:
    """Fetches over connections that are kept open, with verified certificates.

    The password and the headers in `url` go only to the server that it names.
    """

    def __init__(self, url: str, timeout_s: float) -> None:
        self.url = addresses.without_headers(url)
        self.timeout_s = timeout_s
        self.answer_s = 2 * timeout_s  # for all of a short answer; silence is noticed first
        self._headers = {name: text.encode() for name, text in addresses.headers_of(url).items()}
        parts = urlsplit(self.url)
        self._login = parts.username and (unquote(parts.username), unquote(parts.password or ""))
        self._auth = httpx.Auth()
        self._cookies = httpx.Cookies()
        self._transports: dict[tuple[str, str | None], httpx.HTTPTransport] = {}
        self._proxies = getproxies()
        self.deadline = Deadline(timeout_s / 4)

    def close(self) -> None:
        self.deadline.close()
        for transport in self._transports.values():
            transport.close()

    def fetch(
        self, url: str, limit: int, *, span: range | None = None, extra_s: float = 0
    ) -> tuple[bytes, str]:
        """At most `limit` bytes from `url`, or its bytes `span`; and where redirects led."""
        with (
            self.deadline.within(self.answer_s + extra_s),
            closing(self.open(url, span)) as response,
        ):
            data = gather(self.stream(response), limit)
        if span and response.status_code != httpx.codes.PARTIAL_CONTENT:
            data = data[span.start : span.stop]
        return data, str(response.url)

    def open(self, url: str, span: range | None = None) -> httpx.Response:
        """Request `url`, following redirects. The body is left for `stream`."""
        with self.deadline.within(self.answer_s), self._failures():
            for _ in range(_MAX_REDIRECTS + 1):
                if addresses.scheme_of(url) not in addresses.WEB:
                    raise MediaError("points outside HTTP, which is not followed")
                response = self._ask(url, span)
                if response.is_success:
                    return response
                _discard(response)
                if not response.has_redirect_location:
                    raise self._refusal(response)
                url = urljoin(url, response.headers["Location"])
        raise MediaError(f"redirects more than {_MAX_REDIRECTS} times")

    def stream(self, response: httpx.Response) -> Iterator[bytes]:
        """The body as it arrives, in pieces of bounded size, some of which may be empty."""
        encoding = response.headers.get("Content-Encoding", "").lower()
        pieces = response.iter_raw()
        if encoding in ("gzip", "x-gzip", "deflate"):
            pieces = _inflated(pieces)
        while True:
            with self.deadline.within(self.answer_s), self._failures():
                piece = next(pieces, None)
            if piece is None:
                return
            yield piece

    def _ask(self, url: str, span: range | None) -> httpx.Response:
        if not addresses.is_own_server(self.url, url):
            return self._send(self._request(url, span, {}))
        response = self._send(next(self._auth.auth_flow(self._request(url, span, self._headers))))
        if response.status_code == httpx.codes.UNAUTHORIZED and self._login:
            _discard(response)
            request = self._request(url, span, self._headers)
            self._auth, request = _answer(response, request, *self._login)
            return self._send(request)
        return response

    def _request(self, url: str, span: range | None, given: dict[str, bytes]) -> httpx.Request:
        headers = {"User-Agent": b"rerunwatch", "Accept": b"*/*", **given}
        headers["Accept-Encoding"] = b"identity" if span else b"gzip"
        if span:
            headers["Range"] = b"bytes=%d-%d" % (span.start, span.stop - 1)
        cookie = headers.pop("Cookie", b"").decode()
        request = httpx.Request(
            "GET",
            httpx.URL(url).copy_with(userinfo=b""),
            headers=[(name.encode(), value) for name, value in headers.items()],
            cookies=self._cookies,
            extensions={"timeout": httpx.Timeout(self.timeout_s).as_dict(), "trace": self._trace},
        )
        if cookie:
            request.headers["Cookie"] = "; ".join([cookie, *request.headers.get_list("Cookie")])
        return request

    def _send(self, request: httpx.Request) -> httpx.Response:
        url = request.url
        proxy = self._proxies.get(url.scheme)
        if proxy and proxy_bypass(url.netloc.decode()):
            proxy = None
        if (url.scheme, proxy) not in self._transports:
            self._transports[url.scheme, proxy] = _transport(url.scheme, proxy)
        response = self._transports[url.scheme, proxy].handle_request(request)
        response.request = request
        if len(self._cookies) > _MAX_COOKIES:
            self._cookies.clear()
        if "Set-Cookie" in response.headers:
            self._cookies.extract_cookies(response)
        return response

    def _trace(self, event: str, details: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self.deadline.cover(details["return_value"].get_extra_info("socket"))

    def _refusal(self, response: httpx.Response) -> MediaError:
        code = response.status_code
        cause = f"answered HTTP {code} {httpx.codes.get_reason_phrase(code)}".strip()
        if code != httpx.codes.UNAUTHORIZED:
            return MediaError(cause)
        if not addresses.is_own_server(self.url, str(response.url)):
            return MediaError(f"{cause} from another server, which gets no password or header")
        if self._login or "Authorization" in self._headers:
            return MediaError(f"{cause}: the login was not accepted")
        return MediaError(f"{cause}: it needs a user and a password in its address")

    @contextmanager
    def _failures(self) -> Iterator[None]:
        """Name the cause in our own words: the library's and the server's may quote the URL."""
        try:
            yield
        except httpx.TimeoutException:
            raise describe(TimeoutError(), self.timeout_s) from None
        except (httpx.InvalidURL, httpx.LocalProtocolError, ValueError):
            raise MediaError(addresses.INVALID) from None
        except httpx.ProxyError:
            raise MediaError("cannot be reached: the proxy refused") from None
        except httpx.RemoteProtocolError as error:
            hung_up = re.search("disconnected|closed connection", str(error))
            cause = "dropped the connection" if hung_up else "does not answer in HTTP"
            raise MediaError(cause) from None
        except httpx.TransportError as error:
            raise self._network_failure(error) from None
        except zlib.error:
            raise MediaError("sent compressed data that is damaged") from None

    def _network_failure(self, error: Exception) -> MediaError:
        cause: BaseException | None = error
        while cause and not isinstance(cause, OSError):
            cause = cause.__cause__ or cause.__context__
        if isinstance(cause, ssl.SSLCertVerificationError):
            reason = cause.verify_message.partition(",")[0]
            return MediaError(f"has a certificate that is not trusted: {reason}")
        if isinstance(cause, ConnectionResetError):
            return MediaError("dropped the connection")
        return describe(cause if isinstance(cause, OSError) else error, self.timeout_s)


def gather(pieces: Iterable[bytes], limit: int) -> bytes:
    kept, size = [], 0
    for piece in filter(None, pieces):
        kept.append(piece)
        if (size := size + len(piece)) > limit:
            raise MediaError(f"sent a list, key or segment of more than {limit >> 20} MiB")
    return b"".join(kept)


def _transport(scheme: str, proxy: str | None) -> httpx.HTTPTransport:
    if proxy and not addresses.scheme_of(proxy):
        proxy = f"http://{proxy}"
    if proxy and addresses.scheme_of(proxy) not in addresses.WEB:
        raise MediaError("cannot be reached: the environment names a proxy that is not HTTP")
    if scheme == "https":
        paths = filter(None, ssl.get_default_verify_paths()[:2])
        tls = _trusting(*((path, Path(path).stat().st_mtime_ns) for path in paths))
    else:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # never used, or httpx would load its own
    return httpx.HTTPTransport(verify=tls, limits=_CONNECTIONS, proxy=proxy)


@functools.lru_cache(1)
def _trusting(*_authorities: tuple[str, int]) -> ssl.SSLContext:
    """The system's authorities are slow to load, so that is done again only when they change."""
    return ssl.create_default_context()


def _inflated(pieces: Iterable[bytes]) -> Iterator[bytes]:
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # with gzip's header or zlib's
    for piece in pieces:
        while piece:
            if inflater.eof:  # gzip may have several members
                inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
            yield inflater.decompress(piece, CHUNK_BYTES)
            piece = inflater.unused_data or inflater.unconsumed_tail
    if not inflater.eof:
        raise zlib.error


def _discard(response: httpx.Response) -> None:
    with closing(response):
        if int(response.headers.get("Content-Length", _DRAINED_BYTES)) < _DRAINED_BYTES:
            gather(response.iter_raw(), _DRAINED_BYTES)


def _answer(
    refusal: httpx.Response, request: httpx.Request, user: str, password: str
) -> tuple[httpx.Auth, httpx.Request]:
    """The first login on offer that we know, digest before basic, and the request made with it."""
    offers = refusal.headers.get_list("WWW-Authenticate")
    auth: httpx.Auth
    for challenge in (found for offer in offers for found in _DIGEST.findall(offer)):
        auth = httpx.DigestAuth(user, password)
        flow = auth.auth_flow(request)
        offer = httpx.Response(401, headers={"WWW-Authenticate": challenge}, request=next(flow))
        try:
            return auth, flow.send(offer)
        except (KeyError, ValueError, NotImplementedError, httpx.ProtocolError):
            continue  # an algorithm or a form that httpx does not know
    if not re.search(r"(^|,)\s*basic\b", ",".join(offers), re.IGNORECASE):
        raise MediaError("answered HTTP 401 Unauthorized, and offers no login that is supported")
    auth = httpx.BasicAuth(user, password)
    return auth, next(auth.auth_flow(request))
