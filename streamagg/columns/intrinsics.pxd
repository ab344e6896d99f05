# What GCC and Clang offer beyond C.

from libc.stdint cimport uint64_t

cdef extern from * nogil:
    ctypedef long long int128 "__int128"
    ctypedef unsigned long long uint128 "unsigned __int128"
    int leading_zeros "__builtin_clzll"(unsigned long long)
    int trailing_zeros "__builtin_ctzll"(unsigned long long)
    uint64_t byte_swap "__builtin_bswap64"(uint64_t)
