# The bytes of a key.
#
# Equal keys have equal bytes, and bytes sort as keys do: null, false, true, numbers, then text by
# code point. Each value is a tag and then:
#
#     number  the nearest float, in 8 bytes that sort; then what an integer differs from it by,
#             as a byte 128 +- n and n more bytes, inverted when the difference is negative
#             A decimal that is the shortest spelling of a float is that float. Any other is the
#             float or integer just below it, then FF, the digits of what is left over, and 00
#     text    UTF-8. In any column but the last, a zero byte becomes 00 FF, and 00 00 ends it
#
# In a windowed table, seven bytes for the number of a pane come first.
#
# This encoding is stored, and shards are chosen by its hash, so it must never change.

cdef enum:
    NUMBER_TAG = 3  # null, false and true are tagged by their kinds
    TEXT_TAG = 4
    EXACT = 128
    LEFT_OVER = 0xFF  # after any tag, so a number sorts before those that are a little more
