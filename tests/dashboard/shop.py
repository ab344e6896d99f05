"""A small table of sales, for the dashboard's tests."""

from browsing import engine
from oracles import append


def shop(**amounts):
    made = engine(2, 3, spend={"by": "user", "select": "total=sum(amount)"})
    sell(made, **amounts)
    return made


def sell(engine, partition=0, /, **amounts):
    append(engine, [{"user": u, "amount": a} for u, a in amounts.items()], partition)
