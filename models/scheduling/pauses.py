"""How likely a conversation is to come back soon, from the pauses that others have made."""

import numpy

from toolwire.models.scheduling.ledger import Column


def chances(ended: Column, lasting: Column, ages: Column, within: float) -> Column:
    """That a pause of each of these `ages` ends `within` so many more seconds.

    Kaplan and Meier's estimate, in which the pauses that are still `lasting` count too. So it
    falls while nobody comes back.
    """
    ended = numpy.sort(ended)
    as_long = (
        numpy.arange(len(ended), 0, -1) + len(lasting) - numpy.sort(lasting).searchsorted(ended)
    )
    surviving = numpy.append(1, numpy.cumprod(1 - 1 / (as_long + 0.001)))
    return 1 - surviving[ended.searchsorted(ages + within)] / surviving[ended.searchsorted(ages)]
