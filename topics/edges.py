"""The cheapest cables that join some towns: a minimum spanning forest.

streamagg replay topics/edges.csv --job topics/edges.py
"""

from streamagg import Forest, Topic

edges = Topic("edges")
edges.table("edges", select={"forest": Forest("u", "v", "cost")})
