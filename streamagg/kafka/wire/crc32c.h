/* CRC-32C, by the CPU's own instruction where it has one. Call crc32c_init first. */

#include <stddef.h>
#include <stdint.h>
#include <string.h>

static uint32_t crc32c_table[256];

static uint32_t crc32c_bytewise(uint32_t crc, const uint8_t *p, size_t n) {
    while (n--) crc = crc32c_table[(crc ^ *p++) & 0xFF] ^ (crc >> 8);
    return crc;
}

#if defined(__x86_64__)
#define CRC32C_AVAILABLE __builtin_cpu_supports("sse4.2")
#define CRC32C_STEP(crc, word) __asm__("crc32q %1, %0" : "+r"(crc) : "r"(word))
#elif defined(__aarch64__) && (defined(__linux__) || defined(__APPLE__))
#ifdef __linux__
#include <sys/auxv.h>
#define CRC32C_AVAILABLE (getauxval(AT_HWCAP) & HWCAP_CRC32)
#else
#define CRC32C_AVAILABLE 1
#endif
#define CRC32C_STEP(crc, word) \
    __asm__(".arch_extension crc\n\tcrc32cx %w0, %w0, %x1" : "+r"(crc) : "r"(word))
#else
#define CRC32C_AVAILABLE 0
#define CRC32C_STEP(crc, word) crc = crc32c_bytewise(crc, (const uint8_t *)&word, 8)
#endif

static int crc32c_in_hardware;

/* The instruction can start every cycle but takes three, so three stripes are summed side by side.
   A CRC is linear: these tables move each of its bytes past one stripe, to join it to the next. */
enum { CRC32C_STRIPE = 512 };
static uint32_t crc32c_past_stripe[4][256];

static uint64_t crc32c_join(uint64_t before, uint64_t stripe) {
    for (int i = 0; i < 4; i++) stripe ^= crc32c_past_stripe[i][before >> 8 * i & 0xFF];
    return stripe;
}

static uint64_t crc32c_word(uint64_t crc, const uint8_t *p) {
    uint64_t word;
    memcpy(&word, p, 8);
    CRC32C_STEP(crc, word);
    return crc;
}

static void crc32c_init(void) {
    static const uint8_t zeros[CRC32C_STRIPE];
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++) crc = (crc >> 1) ^ (crc & 1 ? 0x82F63B78u : 0);
        crc32c_table[byte] = crc;
    }
    for (int i = 0; i < 4; i++) {
        uint32_t *table = crc32c_past_stripe[i];
        for (uint32_t bit = 1; bit < 256; bit *= 2) {
            uint32_t moved = crc32c_bytewise(bit << 8 * i, zeros, CRC32C_STRIPE);
            for (uint32_t lower = 0; lower < bit; lower++) table[bit + lower] = moved ^ table[lower];
        }
    }
    crc32c_in_hardware = CRC32C_AVAILABLE != 0;
}

static uint32_t crc32c(const uint8_t *p, size_t n) {
    uint64_t crc = 0xFFFFFFFFu;
    if (!crc32c_in_hardware) return ~crc32c_bytewise(crc, p, n);
    for (; n >= 3 * CRC32C_STRIPE; p += 3 * CRC32C_STRIPE, n -= 3 * CRC32C_STRIPE) {
        uint64_t second = 0, third = 0;
        for (size_t at = 0; at < CRC32C_STRIPE; at += 8) {
            crc = crc32c_word(crc, p + at);
            second = crc32c_word(second, p + at + CRC32C_STRIPE);
            third = crc32c_word(third, p + at + 2 * CRC32C_STRIPE);
        }
        crc = crc32c_join(crc32c_join(crc, second), third);
    }
    for (; n >= 8; p += 8, n -= 8) crc = crc32c_word(crc, p);
    return ~crc32c_bytewise((uint32_t)crc, p, n);
}
