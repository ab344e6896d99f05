"""A majority vote in constant space, with true bounds on the candidate's count.

streamagg replay topics/votes.jsonl --job topics/votes.py
"""

from streamagg import Majority, Topic

votes = Topic("votes")
votes.table("votes", select={"winner": Majority("choice")})
