"""HTTP and HTTPS requests for one source."""

import http.client
import ssl
import string
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from urllib.parse import quote, unquote, urlsplit

from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources.chunks import CHUNK_BYTES
from rerunwatch.core.sources.transports import describe, scheme_of


class Web:
    """Fetches with verified certificates. A password goes only to the server it was given for."""

    def __init__(self, url: str, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._passwords = urllib.request.HTTPPasswordMgrWithDefaultRealm()
        # Not build_opener(), whose handlers would also follow file: and ftp: addresses.
        self._opener = urllib.request.OpenerDirector()
        self._opener.addheaders = [("User-Agent", "rerunwatch")]
        self._digest = urllib.request.HTTPDigestAuthHandler(self._passwords)
        for handler in (
            urllib.request.ProxyHandler(),
            urllib.request.HTTPHandler(),
            urllib.request.HTTPSHandler(context=ssl.create_default_context()),
            urllib.request.HTTPRedirectHandler(),
            urllib.request.HTTPCookieProcessor(),
            urllib.request.HTTPBasicAuthHandler(self._passwords),
            self._digest,
            urllib.request.HTTPDefaultErrorHandler(),
            urllib.request.HTTPErrorProcessor(),
            urllib.request.UnknownHandler(),
        ):
            self._opener.add_handler(handler)
        parts = urlsplit(url)
        if parts.username is not None:
            server = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}/"
            user, password = unquote(parts.username), unquote(parts.password or "")
            self._passwords.add_password(None, server, user, password)

    def open(self, url: str, span: range | None = None) -> http.client.HTTPResponse:
        """Request `url`, or the bytes `span` of it."""
        if scheme_of(url) not in ("http", "https"):
            raise MediaError("has a playlist that points outside HTTP, which is not followed")
        headers = {"Range": f"bytes={span.start}-{span.stop - 1}"} if span else {}
        self._digest.reset_retry_count()
        with self._failures():
            parts = urlsplit(url)
            bare = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
            request = urllib.request.Request(quote(bare, string.punctuation), headers=headers)
            response: http.client.HTTPResponse = self._opener.open(request, timeout=self._timeout_s)
        return response

    def stream(self, response: http.client.HTTPResponse) -> Iterator[bytes]:
        """The body, as it arrives."""
        with self._failures(), response:
            while chunk := response.read1(CHUNK_BYTES):
                yield chunk
            if response.length:
                raise http.client.IncompleteRead(b"")

    @contextmanager
    def _failures(self) -> Iterator[None]:
        """Name the cause in our own words: the library's and the server's may quote the URL."""
        try:
            yield
        except urllib.error.HTTPError as error:
            error.close()
            phrase = next((s.phrase for s in HTTPStatus if s == error.code), "")
            raise MediaError(f"answered HTTP {error.code} {phrase}".strip()) from None
        except (http.client.IncompleteRead, ConnectionResetError):
            raise MediaError("dropped the connection") from None
        except (http.client.InvalidURL, ValueError):
            raise MediaError("is not a valid address, or asks for an unknown login") from None
        except http.client.HTTPException:
            raise MediaError("does not answer in HTTP") from None
        except OSError as error:
            cause = error.reason if isinstance(error, urllib.error.URLError) else error
            if isinstance(cause, ssl.SSLCertVerificationError):
                reason = cause.verify_message.partition(",")[0]
                raise MediaError(f"has a certificate that is not trusted: {reason}") from None
            if isinstance(cause, str):
                raise MediaError("leads to an address that is not HTTP") from None
            raise describe(
                cause if isinstance(cause, OSError) else error, self._timeout_s
            ) from None
