from streamagg.columns.arrays import Ints
from streamagg.columns.column import Column

def vote(
    tallies: Ints, candidates: Column, groups: Ints, ballots: Column, weights: Ints | None
) -> tuple[Ints, Ints]: ...
