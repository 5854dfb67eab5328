"""What one grammar may spend, so that it is built and compiled soon whatever the schemas hold.

A part of a schema that cannot be paid for admits more. The check on the finished call is exact.
"""

from collections.abc import Hashable


class Allowance:
    def __init__(self, amount: int, reserve: "Allowance | None" = None) -> None:
        self._left, self._reserve = amount, reserve
        self._bought: set[Hashable] = set()

    def take(self, amount: int) -> bool:
        if amount > self._left:
            return self._reserve is not None and self._reserve.take(amount)
        self._left -= amount
        return True

    def take_once(self, amount: int, what: Hashable) -> bool:
        """Pay for something whose rules are shared by all that use it."""
        if what not in self._bought and self.take(amount):
            self._bought.add(what)
        return what in self._bought


class Budget:
    def __init__(self) -> None:
        self.wide = Allowance(400)
        """States that nearly every token can leave. Each takes milliseconds to compile."""
        self.keys = Allowance(200_000)
        """Characters in the keys of objects, and items in counted arrays."""
        self.constants = Allowance(60_000)
        """Characters in enums, and in the rules for ranges."""
        self.strict = Allowance(4000)
        """Further states, for the patterns and sets of answers and strict calls."""
        self._steps = Allowance(100_000)

    def steps(self) -> Allowance:
        """The work of reading one schema. Some is its own, so that no other can use it all up."""
        return Allowance(1000, self._steps)
