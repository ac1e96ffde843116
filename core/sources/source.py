"""Reading a source's compressed video packets, on one continuous timeline for each service."""

import os
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from itertools import chain
from math import inf
from typing import Self, cast

import av
from av.container import InputContainer
from av.stream import Discard, Stream
from av.video.stream import VideoStream

from rerunwatch.core.errors import MediaError
from rerunwatch.core.sources import containers
from rerunwatch.core.sources.addresses import check_address, scheme_of
from rerunwatch.core.sources.chunks import (
    CHUNK_BYTES,
    ChunkFile,
    Chunks,
    Mark,
    SourceEnded,
    Transport,
    Waiting,
    Watchdog,
    describe,
)
from rerunwatch.core.sources.mpegts.framing import SNIFF_BYTES, is_transport_stream
from rerunwatch.core.sources.mpegts.multiplex import Multiplex
from rerunwatch.core.sources.services import NO_VIDEO, NOTHING, AmbiguousService, Service
from rerunwatch.core.sources.sessions import SESSIONS, open_session
from rerunwatch.core.sources.sound import SoundRing, SoundStream
from rerunwatch.core.sources.timeline import Packet
from rerunwatch.core.sources.track import Track
from rerunwatch.core.sources.transports import open_transport

__all__ = ["AmbiguousService", "Service", "Source", "SourceEnded", "Track"]

_OPEN_CONTAINERS = 3  # the caller may still be decoding packets of the ones before
_DASH = re.compile(rb"(\xef\xbb\xbf)?\s*(<[?!][^>]*>\s*)*<(\w+:)?MPD\b")

_Streams = tuple[Sequence[VideoStream], Sequence[SoundStream]]  # those of one track


class Source:
    """A file or live stream, opened for the video of one or more services.

    `url` is a file's name, `-` for standard input, or a udp, rtp, http(s), rtsp(s) or rtmp(s)
    address. An http(s) address may end in request headers, as in `|User-Agent=Box&Referer=...`.
    `services` are numbers or names in a multiplex, which is read once for all of them.
    With none, the source must carry only one video service, or `AmbiguousService` lists them.
    `timeout_s` is how long a source may send no video. `whole` refuses a truncated file.
    With `sound`, each track's sound is kept in `Track.sound`, and a service that has sound alone is
    read too: for such radio, what is said here of video holds for its sound.
    `only_new` waits for a segment that a live playlist does not list yet.

    Opening blocks until the first video packet is there. It succeeds if any chosen service can be
    watched; the others say why not in `Track.problem`, and join in when they can. Every failure
    is a `MediaError` whose message reads on from the source's name and never holds its address.
    Use a source from one thread only, `close` included.
    """

    #: One for each entry of `services`, in that order; just one if none were given.
    tracks: list[Track]
    #: False for files, HTTP downloads of a stated length, and HLS that was complete on opening.
    live: bool

    def __init__(
        self,
        url: str | os.PathLike[str],
        *,
        services: Sequence[str | int] = (),
        timeout_s: float = 10.0,
        whole: bool = False,
        sound: bool = False,
        only_new: bool = False,
    ) -> None:
        choices = [services] if isinstance(services, str) else services
        self.tracks = [Track(str(choice)) for choice in choices] or [Track(None)]
        self._timeout_s, self._whole, self._sound = timeout_s, whole, sound
        self._cleanup = ExitStack()
        self._containers: list[InputContainer] = []
        self._owners: dict[Stream, Track] = {}
        self._transport = Transport(iter(()), live=True, patience_s=timeout_s)
        self._watchdog = Watchdog(timeout_s)
        self._stated_s: float | None = None
        self.live, self.waiting = True, Waiting()
        self._has_video = self._is_session = False
        self._packets: Iterator[Packet] = iter(())
        self._reading = self._read(os.fspath(url), only_new)
        try:
            self._wait_for_video()
        except BaseException:
            self.close()
            raise

    def packets(self) -> Iterator[Packet]:
        """The video packets of all tracks, each track's in decoding order.

        Every packet has a `pts`, and `pts * time_base` is its place on its track's timeline, which
        starts anywhere. Lost data leaves a gap in it; wraps and jumps of the stream's clock do
        not. After a change of PID or codec `packet.stream` is another stream, with an unopened
        `codec_context`. A file's packets just end. A live source's end with a `MediaError`, which
        is a `SourceEnded` if its sender finished in good order, as a pipe's does.
        """
        return self._packets

    def track_of(self, packet: Packet) -> Track:
        """Whose packet this is. Ask before taking the next one."""
        return self._owners[cast(Stream, packet.stream)]

    @cached_property
    def duration_s(self) -> float | None:
        """The length, where the container states one. A transport stream's is an estimate."""
        file, pid = self._transport.descriptor, self.tracks[0].service.pid
        if file is None or pid is None:
            return self._stated_s
        position = os.lseek(file, 0, os.SEEK_CUR)
        try:
            quick = {"analyzeduration": "100000", "fpsprobesize": "0", "correct_ts_overflow": "1"}
            with suppress(av.FFmpegError), containers.open_file(file, **quick) as container:
                for stream in container.streams:
                    if stream.id == pid and stream.duration:
                        return stream.duration / 90_000
            return None
        finally:
            os.lseek(file, position, os.SEEK_SET)

    def close(self) -> None:
        """Release the source. Safe to call twice."""
        self._reading.close()
        self._cleanup.close()
        while self._containers:
            self._containers.pop().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _wait_for_video(self) -> None:
        self._packets = chain([next(self._reading)], self._reading)
        self._has_video = True

    def _read(self, url: str, only_new: bool) -> Generator[Packet, None, None]:
        check_address(url)
        try:
            if scheme_of(url) in SESSIONS:
                self._is_session = True
                yield from self._read_container(open_session(url, self._timeout_s))
            else:
                self._transport = self._open_transport(url, only_new)
                self.live = self._transport.live
                yield from self._read_bytes()
        except (av.InvalidDataError, av.EOFError, av.ArgumentError):
            raise MediaError(containers.NOT_VIDEO) from None
        except (av.FFmpegError, OSError) as error:
            raise describe(error, self._timeout_s) from None
        if not self._has_video:
            raise self._no_video()
        if self.live:
            raise SourceEnded("has ended")

    def _open_transport(self, url: str, only_new: bool) -> Transport:
        sound = self.tracks[0].sound if self._sound else None
        return open_transport(url, self._timeout_s, self._cleanup, sound, only_new)

    def _read_bytes(self) -> Iterator[Packet]:
        transport = self._transport
        self._watchdog = Watchdog(transport.patience_s or inf)
        chunks = Chunks(self.waiting.timed(transport.items), self._watchdog)
        multiplex = Multiplex(chunks, self._sound)
        sniff_bytes = SNIFF_BYTES if transport.descriptor is None else CHUNK_BYTES
        head = chunks.peek(sniff_bytes)
        if not head:
            raise chunks.failure or MediaError("is empty")
        if b"#EXTM3U" in head[:16]:
            raise MediaError("is a playlist: only those served over HTTP are followed")
        if _DASH.match(head):
            raise MediaError("is MPEG-DASH, which is not read: use the channel's HLS address")
        if transport.descriptor is not None and not is_transport_stream(head):
            yield from self._read_file(transport.descriptor)
            return
        while True:
            if transport.always_ts or is_transport_stream(chunks.peek(sniff_bytes)):
                yield from self._read_multiplex(multiplex)
            else:
                yield from self._read_run(chunks)
            if not (gap := chunks.next_run()):
                break
            for track in self.tracks:
                track.is_unchanged = gap.seamless
                if not gap.seamless:
                    track.timeline.interrupt(gap)
        if transport.always_ts and not multiplex.framer.found_packets:
            raise MediaError("sends data that is not MPEG-TS")
        if chunks.stalled:
            raise self._no_video()
        if chunks.failure:
            # A cause that the data showed says more than the silence that followed it.
            is_known = all(track.service.problem for track in self.tracks)
            raise self._no_video() if is_known else chunks.failure
        if self._whole and multiplex.framer.cut_short:
            raise MediaError("is truncated: it ends inside a packet")

    def _read_file(self, descriptor: int) -> Iterator[Packet]:
        if self._whole:
            containers.check_whole(descriptor)
        container = containers.open_file(descriptor)
        self._stated_s = container.duration / av.time_base if container.duration else None
        return self._read_container(container)

    def _read_run(self, chunks: Chunks) -> Iterator[Packet]:
        """Read a run of bytes that is not MPEG-TS, such as fragmented MP4."""
        file = ChunkFile(iter(chunks.take, None), self._expect)
        try:
            container = containers.open_container(file, options=containers.SHORT_PROBE)
            yield from self._read_container(container)
        except (av.FFmpegError, MediaError):
            # One bad run of HLS is lost time; and a failure to receive explains what follows it.
            if not (self._transport.dated and self._has_video) and not chunks.failure:
                raise
        finally:
            file.raise_caught()

    def _read_container(self, container: InputContainer) -> Iterator[Packet]:
        self._keep(container)
        if any(track.choice is not None for track in self.tracks):
            raise MediaError("is not a multiplex, so it has no services to choose from")
        videos = containers.videos_of(container)
        sounds = container.streams.audio[: None if videos else 1] if self._sound else ()
        may_be_radio = self._sound and not self.tracks[0].service.width
        if not (videos or (sounds and may_be_radio)):
            raise MediaError(NOTHING if may_be_radio else NO_VIDEO)
        if not videos:
            self.tracks[0].assign(Service(radio=True))
        return self._demux(container, [(videos, [SoundStream(each) for each in sounds])])

    def _read_multiplex(self, multiplex: Multiplex) -> Iterator[Packet]:
        while True:
            self._survey(multiplex)
            pids, selection = multiplex.select(self.tracks)
            if not any(map(any, pids)):
                if multiplex.is_hopeless:
                    raise self._no_video()
                return
            file = ChunkFile(selection, self._expect)
            try:
                container = containers.open_container(
                    file, options=containers.NO_PROBE, format="mpegts", buffer_size=CHUNK_BYTES
                )
                self._keep(container)
                videos = {stream.id: stream for stream in container.streams.video}
                sounds = {stream.id: stream for stream in container.streams.audio}
                streams = [
                    (
                        [videos[pid] for pid in own.videos if pid in videos],
                        [SoundStream(sounds.get(pid or 0), codec) for pid, codec in own.sounds],
                    )
                    for own in pids
                ]
                yield from self._demux(container, streams)
            except av.FFmpegError:
                pass  # the bytes come from us, so only they can be at fault: go on after them
            finally:
                file.raise_caught()
            if not multiplex.has_more:
                return

    def _survey(self, multiplex: Multiplex) -> None:
        multiplex.survey(self.tracks)

    def _demux(self, container: InputContainer, streams: Sequence[_Streams]) -> Iterator[Packet]:
        silence_s = self._timeout_s if self.live else 0
        clocking = containers.clocking_of(
            container, silence_s=silence_s, dated=self._transport.dated
        )
        owners: dict[Stream, Track] = {}
        rings: dict[Stream, SoundRing] = {}
        for track, (videos, sounds) in zip(self.tracks, streams, strict=True):
            track.begin(videos, clocking)
            owners.update(dict.fromkeys(videos, track))
            for sound, ring in track.sound.begin(sounds, clocking).items():
                rings[sound] = ring
                if track.service.radio and not videos:
                    track.begin_radio(ring, clocking)
                    owners[sound] = track
        self._owners = owners | {track.stream: track for track in self.tracks if track.stream}
        for stream in container.streams:
            if stream not in owners and stream not in rings:
                stream.discard = Discard.all
        packets = containers.packets_of(container, [*owners, *rings])
        watchdog, failure = self._watchdog, None
        try:
            for packet in self.waiting.timed(packets) if self._is_session else packets:
                if not packet.size:
                    continue
                stream = cast(Stream, packet.stream)
                if stream in rings:
                    rings[stream].take(packet)
                if owner := owners.get(stream):
                    for placed in owner.take(packet):
                        watchdog.idle_periods = 0
                        if owner.cues.coming:
                            owner.place_cues(placed)
                        yield placed
        except av.FFmpegError as error:
            failure = error
        for track in self.tracks:
            yield from track.flush()
        if failure:
            raise failure

    def _keep(self, container: InputContainer) -> None:
        self._containers.append(container)
        streams = [track.stream for track in self.tracks]
        streams += [ring.stream for track in self.tracks for ring in track.sound.rings]
        in_use = [stream.container for stream in streams if stream]
        for old in self._containers[:-_OPEN_CONTAINERS]:
            if old not in in_use:
                self._containers.remove(old)
                old.close()

    def _expect(self, position: int, mark: Mark) -> None:
        for track in self.tracks:
            track.expect(position, mark)

    def _no_video(self) -> MediaError:
        """Why no track gets packets."""
        if len(self.tracks) == 1 and self.tracks[0].failure:
            return self.tracks[0].failure
        lacking = "sound" if all(track.service.radio for track in self.tracks) else "video"
        silent = f"has sent no {lacking} for {self._transport.patience_s or 0:g} s"
        problems = {track.choice: track.problem or silent for track in self.tracks}
        if len(problems) == 1:
            return MediaError(*problems.values())
        causes = "; ".join(f"{choice}: {problem}" for choice, problem in problems.items())
        return MediaError(f"has no service that can be watched ({causes})")
