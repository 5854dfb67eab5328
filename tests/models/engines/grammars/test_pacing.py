"""How a step's time is shared out, with matchers whose clock counts their pieces of work."""

from toolwire.models.engines.grammars.pacing import CREDIT_SECONDS, STEP_SECONDS, Paced, Pacer

PIECE = 0.001


class Counted:
    def __init__(self, pieces, error=None):
        self.pieces, self.error, self.done, self.mask = pieces, error, 0, None

    def clock(self):
        return self.done * PIECE

    def masks(self, drafts=()):
        for _ in range(self.pieces):
            yield
            self.done += 1
        if self.error:
            raise self.error
        self.mask = "mask"
        return [self.mask]


def paced(pieces, key, error=None):
    return Paced(Counted(pieces, error), key)


def spent(requests):
    return sum(request.matcher.clock() for request in requests)


def step(pacer, requests):
    pacer.begin_step()
    pacer.for_step([(request, ()) for request in requests])


def test_all_requests_of_a_step_share_one_bound_and_the_lightest_key_goes_first():
    pacer, busy, quiet = Pacer(), [paced(1000, "busy") for _ in range(9)], paced(3, "quiet")
    for _ in range(5):
        step(pacer, [paced(1000, "busy")])
    step(pacer, [*busy, quiet])
    assert quiet.masks and not quiet.wary
    assert all(request.wary and not request.masks for request in busy)
    assert spent([*busy, quiet]) <= STEP_SECONDS + PIECE


def test_a_key_in_debt_gets_only_look_ups_until_the_engine_is_idle():
    pacer, endless = Pacer(), paced(10**6, "busy")
    for _ in range(1000):
        pacer.between_steps([endless], is_idle=False)
        pacer._spent = 0  # New steps, with no time between them.
    assert spent([endless]) <= CREDIT_SECONDS + PIECE
    known, new, others = paced(0, "busy"), paced(2, "busy"), paced(2, "quiet")
    pacer.between_steps([endless, known, new, others], is_idle=False)
    assert [each.is_ready for each in (known, new, others)] == [True, False, True]
    pacer.between_steps([endless, new], is_idle=True)
    assert new.is_ready


def test_an_error_stays_with_its_request():
    failing, other = paced(1, "", MemoryError()), paced(1, "")
    step(Pacer(), [failing, other])
    assert isinstance(failing.error, MemoryError) and not failing.masks and other.masks


def test_with_endless_steps_nothing_is_late():
    requests = [paced(1000, "") for _ in range(3)]
    step(Pacer(float("inf")), requests)
    assert all(request.masks and not request.wary for request in requests)
