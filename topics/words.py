"""Word counts: map each line to its words, collect by word, and count.

streamagg replay topics/words.txt --job topics/words.py --top 5
"""

from streamagg import Count, Topic

words = Topic("words", format="text")
words.table("words", by={"word": "words(line)"}, select={"count": Count()})
