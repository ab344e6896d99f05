from fuzz import fuzz


def test_the_decoders_survive_mutated_input():
    assert min(fuzz(range(60), seed=0).values()) > 300
