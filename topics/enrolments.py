"""Class rosters: collect the students of each course.

streamagg replay topics/enrolments.csv --job topics/enrolments.py
"""

from streamagg import Collect, Topic

enrolments = Topic("enrolments")
enrolments.table("enrolments", by=["course"], select={"roster": Collect("student")})
