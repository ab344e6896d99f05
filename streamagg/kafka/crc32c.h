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

static void crc32c_init(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++) crc = (crc >> 1) ^ (crc & 1 ? 0x82F63B78u : 0);
        crc32c_table[byte] = crc;
    }
    crc32c_in_hardware = CRC32C_AVAILABLE != 0;
}

static uint32_t crc32c(const uint8_t *p, size_t n) {
    uint64_t crc = 0xFFFFFFFFu, word;
    for (; crc32c_in_hardware && n >= 8; p += 8, n -= 8) {
        memcpy(&word, p, 8);
        CRC32C_STEP(crc, word);
    }
    return ~crc32c_bytewise((uint32_t)crc, p, n);
}
