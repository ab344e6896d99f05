# The Gregorian calendar. Years are counted from March, so that a leap day is the last of its year.

cdef enum:
    DAYS_IN_400_YEARS = 146_097
    DAYS_BEFORE_1970 = 719_468  # from 1 March of the year 0

cdef struct Date:
    unsigned year
    unsigned month
    unsigned day


cdef inline Date date_of(unsigned days) noexcept nogil:
    """The date that is so many days after 1 March of the year 0."""
    cdef unsigned quarters = 4u * days + 3u
    cdef unsigned century = quarters // <unsigned>DAYS_IN_400_YEARS
    quarters = quarters % <unsigned>DAYS_IN_400_YEARS | 3u
    cdef unsigned day = quarters % 1461u // 4u
    cdef unsigned month = (5u * day + 2u) // 153u
    cdef Date date
    date.year = 100u * century + quarters // 1461u + (month >= 10)
    date.month = month + 3 if month < 10 else month - 9
    date.day = day - (153u * month + 2u) // 5u + 1
    return date
