from fuzz import fuzz


def test_the_decoders_survive_mutated_input():
    assert min(fuzz(range(200), seed=0).values()) > 1000
