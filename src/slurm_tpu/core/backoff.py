"""How long to wait before asking again."""


def backoff(tries: int, first: float, longest: float, chance: float = 1) -> float:
    """Doubles with each try. A `chance` below 1 takes off up to a quarter, so that processes drift apart."""
    return min(first * 2.0 ** min(tries - 1, 30), longest) * (0.75 + chance / 4)
