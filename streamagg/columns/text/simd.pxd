# Looking at sixteen bytes at once. A test gives a mask, with a bit for each byte that passes.
#
# The tests are written on the compiler's own vectors, so only gathering their bits needs a
# particular processor. The caller must know that all sixteen bytes can be read.

from libc.stdint cimport uint8_t, uint32_t

cdef extern from * nogil:
    """
    typedef uint8_t sixteen __attribute__((vector_size(16), aligned(1), may_alias));
    #define SIXTEEN(p) (*(const sixteen *)(p))
    #if defined(__SSE2__)
    typedef char sixteen_chars __attribute__((vector_size(16)));
    #define BITS_OF(test) ((uint32_t)__builtin_ia32_pmovmskb128((sixteen_chars)(test)))
    #else
    typedef uint64_t two_words __attribute__((vector_size(16)));
    static inline uint32_t bits_of(two_words test) {
        two_words bits = (test & 0x8040201008040201ULL) * 0x0101010101010101ULL >> 56;
        return bits[0] | bits[1] << 8;
    }
    #define BITS_OF(test) bits_of((two_words)(test))
    #endif
    static inline uint32_t mask_equal(const uint8_t *p, uint8_t byte) {
        return BITS_OF(SIXTEEN(p) == byte);
    }
    static inline uint32_t mask_outside(const uint8_t *p, uint8_t first, uint8_t last) {
        return BITS_OF(SIXTEEN(p) - first > (uint8_t)(last - first));
    }
    static inline uint32_t mask_not_plain(const uint8_t *p) {
        sixteen bytes = SIXTEEN(p);
        return BITS_OF((bytes == 34) | (bytes == 92) | (bytes - 32 > 95));
    }
    """
    uint32_t mask_equal(const uint8_t* p, uint8_t byte)
    uint32_t mask_outside(const uint8_t* p, uint8_t first, uint8_t last)
    uint32_t mask_not_plain(const uint8_t* p)  # quotes, backslashes, controls, and all past ASCII
