"""What a feed's pictures and sound say about where an unknown spot begins or ends."""

from math import inf

from rerunwatch.core.analysis.batch import Batch
from rerunwatch.core.breaks.logo import KeptPictures, Logo
from rerunwatch.core.decoding.joins import Join
from rerunwatch.core.decoding.ring import OLDER_S
from rerunwatch.core.spans import Span

REACH_S = 0.45  # of a look, on either side of the moment in question
SAME_LOOK_S = 0.15  # a moment that moves by less needs no second look
REORDER_S = 0.3  # pictures this near to the newest packet may not all have come
BLACK_SLACK_S = 0.25  # by which black may miss the moment that a spot's length gives
CUT_SLACK_S = 0.06  # and a cut, which is far more often there by chance
USUAL_BLACK_S = 0.1  # where a station's black runs into a spot's own


class Clues:
    """Each look is asked for once, and is answered by the next batch."""

    def __init__(self) -> None:
        self.samples = KeptPictures()
        self.now_s = -inf
        self.wanted: list[Span] = []
        self.is_waiting = False  # for a look, since the last batch
        self.black_s = 0.0  # that this station puts between spots
        self.silent = False  # whether it falls silent there
        self.logo: Logo | None = None
        self._joins: dict[Span, Join | None] = {}
        self._cards: dict[Span, bool] = {}
        self._logo_s = -inf  # the start of the spot that it was learnt at
        self._can_look = False
        self._are_marks_old = False  # they were learnt in an earlier break

    def push(self, batch: Batch) -> None:
        self.now_s, self._can_look = batch.newest_s, batch.radio is None
        self._joins |= {span: batch.joins.get(span) for span in self.wanted}
        self.wanted, self.is_waiting = [], False
        self.samples.push(batch.pictures)

    def forget(self, until_s: float) -> None:
        self._joins = {span: join for span, join in self._joins.items() if span[1] > until_s}
        self._cards.clear()
        self._are_marks_old = True

    def join_at(self, time_s: float, reach_s: float = REACH_S) -> Join | None:
        """None while it is awaited, and where it cannot be had."""
        span = time_s - reach_s, time_s + reach_s
        for other in (*self._joins, *self.wanted):
            if other[0] < span[0] + SAME_LOOK_S and span[1] - SAME_LOOK_S < other[1]:
                return self._joins.get(other)
        if self._can_look and self.now_s - OLDER_S < span[0] and span[1] < self.now_s - REORDER_S:
            self.wanted.append(span)
            self.is_waiting = True
        return None

    def learn_marks(self, start_s: float) -> None:
        """From what the station put before a spot. An earlier break's serve only if that is lost.

        So a break is placed alike wherever the watching, or a section of a recording, began.
        """
        if (join := self.join_at(start_s)) is None:
            return
        if self._are_marks_old:
            self.black_s, self._are_marks_old = 0.0, False
        self.silent = join.silent
        if join.black:  # some of it may be the programme's or the spot's own
            first_s, after_s = join.black
            least_s = min(after_s - first_s, USUAL_BLACK_S)
            length_s = max(min(after_s, start_s) - first_s, least_s) if join.is_brief else least_s
            if join.is_brief or not self.black_s:
                self.black_s = min(self.black_s or inf, length_s)
        elif join.cuts:
            self.black_s = 0.0

    def learn_logo(self, spot: Span) -> None:
        if abs(spot[0] - self._logo_s) > 1:
            self._logo_s, self.logo = spot[0], self.samples.learn_logo(spot)

    def mark_at(self, time_s: float, way: int) -> float | None:
        """Where a spot ends (or, going back, starts) about then, if the station marks that."""
        if not self.black_s:
            join = self.join_at(time_s) if self.silent else None
            return self.cut_at(time_s) if join and join.silent else None
        middle_s = time_s + way * self.black_s / 2
        join = self.join_at(middle_s, REACH_S + self.black_s / 2)
        # A programme's own black lasts longer, and its sound goes on.
        if not (join and join.black and (join.is_brief or join.silent)):
            return None
        if not join.black[0] - BLACK_SLACK_S < middle_s < join.black[1] + BLACK_SLACK_S:
            return None
        return join.black[way < 0] if join.is_brief else time_s

    def cut_at(self, time_s: float, slack_s: float = CUT_SLACK_S) -> float | None:
        join = self.join_at(time_s)
        return (
            next((cut for cut in join.cuts if abs(cut - time_s) < slack_s), None) if join else None
        )

    def is_card(self, one_s: float, other_s: float) -> bool:
        span = round(min(one_s, other_s), 1), round(max(one_s, other_s), 1)
        if span not in self._cards:
            self._cards[span] = self.samples.is_card(*span)
        return self._cards[span]

    def shows_logo(self, one_s: float, other_s: float) -> bool:
        return bool(self.logo and self.samples.without(self.logo, one_s, other_s)[1] is not None)
