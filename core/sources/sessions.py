"""RTSP and RTMP, which FFmpeg speaks from end to end."""

import errno

import av
from av.container import InputContainer

from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources.addresses import scheme_of
from rerunwatch.core.sources.containers import SHORT_PROBE, open_container

# What each scheme may use underneath.
SESSIONS = {
    "rtsp": "rtp,udp,tcp",
    "rtsps": "rtp,udp,tcp,tls",
    "rtmp": "rtmp,tcp",
    "rtmps": "rtmps,tcp,tls",
}


def open_session(url: str, timeout_s: float) -> InputContainer:
    import ssl  # loaded late, to keep commands on files quick

    scheme = scheme_of(url)
    options = dict(SHORT_PROBE)
    if scheme.startswith("rtsp"):
        options["rtsp_flags"] = "prefer_tcp"  # which loses nothing while the reader pauses
    if scheme.endswith("s"):
        options["tls_verify"] = "1"
        if authorities := ssl.get_default_verify_paths().cafile:
            options["ca_file"] = authorities
    try:
        return open_container(
            scheme + url[len(scheme) :], SESSIONS[scheme], options, timeout=timeout_s
        )
    except (av.InvalidDataError, av.EOFError):  # FFmpeg does not tell these apart
        raise MediaError(f"is silent, or does not answer in {scheme.upper()}") from None
    except OSError as error:
        if scheme.endswith("s") and error.errno == errno.EIO:
            raise MediaError("has a certificate that is not trusted, or hung up") from None
        raise
