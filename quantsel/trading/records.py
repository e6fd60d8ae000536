"""The records that the engine keeps. It is compiled for their layout."""

import numpy as np


def _record(floats: str, integers: str, flags: str) -> np.dtype:
    kinds = {"f8": floats, "i8": integers, "?": flags}
    fields = [(name, kind) for kind, names in kinds.items() for name in names.split()]
    return np.dtype(fields, align=True)


# One symbol's state. A copy that is taken as the position closes is the record of a round trip.
POSITION = np.dtype(
    [
        ("column", "i8"),
        ("size", "f8"),  # shares, negative for a short
        ("mark", "f8"),  # the latest price
        ("entry", "f8"),  # the average fill price of the shares held
        ("peak", "f8"),  # the most favourable price since the position was opened
        ("age", "i8"),  # the symbol's closes since it was opened, or after a stop's bar
        ("idle", "f8"),  # days since the symbol could last be traded
        # What is wanted
        ("latest", "f8"),  # the latest weight given, which a schedule may not have taken up yet
        ("target", "f8"),
        ("served", "f8"),  # the latest target that an order was considered for
        ("goal", "f8"),  # the size that the current rebalance aims at
        ("stopped", "f8"),  # the side that a stop closed, while it may not be taken again
        ("signalled", "i8"),  # the bar on which the target took its side
        # This bar's costs
        ("fee", "f8"),
        ("slippage", "f8"),
        ("impact", "f8"),
        # The round trip so far
        ("side", "f8"),
        ("decided", "i8"),
        ("opened", "i8"),
        ("closed", "i8"),
        ("shares", "f8"),  # all that were added to the position
        ("outlay", "f8"),  # their value when added
        ("proceeds", "f8"),  # the value of those taken off
        ("fees", "f8"),
        ("financing", "f8"),
        # Flags
        ("tradable", "?"),  # on this bar
        ("due", "?"),  # has an order waiting for a tradable open
        ("underfilled", "?"),  # got less than its target for lack of room
        ("leaving", "?"),  # must be closed at the next tradable open
        ("outside", "?"),  # is not a member
        ("absent", "?"),  # has had no bar for so long that it is booked as sold
    ],
    align=True,
)
# `equity` is as of the latest close. `turnover` and `financing` are sums of shares of equity.
ACCOUNT = _record(
    floats="cash equity turnover financing",
    integers="bar orders trades closed rebalances",
    flags="retry ruined",
)
ORDER = _record(floats="size price fees", integers="column bar", flags="")
# Terms as plain numbers, with an absent limit infinitely far away.
LIMITS = _record(
    floats="band min_hold max_hold cooldown stop_loss trailing_stop take_profit max_leverage cash",
    integers="",
    flags="scheduled drifts signals",
)
