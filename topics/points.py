"""The convex hull of points in the plane. Only its vertices are kept.

streamagg replay topics/points.jsonl --job topics/points.py
"""

from streamagg import Hull, Topic

points = Topic("points")
points.table("points", select={"hull": Hull("x", "y")})
