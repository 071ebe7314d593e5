// Turns the arguments of libc's string functions into what DSF_ON_MEMCMP and DSF_ON_SCAN promise.
// It calls no libc function, since a sanitizer would check that call as if it were the target's.
#pragma once
#include "site.h"

namespace wayfuzz {

WAYFUZZ_INLINE uint8_t lower_case(uint8_t byte) { return byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte; }

inline size_t string_length(const uint8_t *text, size_t limit) {
    size_t length = 0;
    while (length < limit && text[length]) length++;
    return length;
}

// How many bytes the real call must have found equal.
inline size_t equal_prefix(const uint8_t *a, const uint8_t *b, size_t limit, bool strings, bool any_case) {
    size_t length = 0;
    while (length < limit && (any_case ? lower_case(a[length]) == lower_case(b[length]) : a[length] == b[length]) &&
           !(strings && !a[length]))
        length++;
    return length;
}

// The start of an operand, padded with zeros so that it is as long as the other one.
struct padded {
    static constexpr size_t capacity = 64;
    uint8_t bytes[capacity] = {};
    size_t length = 0;

    // An array need not be terminated. Past the `known` bytes that the real call reads, the copy
    // therefore stays within the page, where it cannot fault.
    padded(const uint8_t *from, size_t limit, size_t known, bool string) {
        for (; length < limit && length < capacity; length++) {
            if (length >= known && reinterpret_cast<uintptr_t>(from + length) % 4096 == 0) break;
            if (string && !from[length]) break;
            bytes[length] = from[length];
        }
    }
};

template <class Hook>
WAYFUZZ_INLINE void compare_strings(dsf_site site, const uint8_t *a, const uint8_t *b, size_t limit, Hook hook) {
    size_t most = limit < padded::capacity ? limit : padded::capacity;
    size_t known = equal_prefix(a, b, most, true, traits_of(site) & ignores_case) + 1;
    padded left(a, most, known, true), right(b, most, known, true);
    size_t longer = left.length > right.length ? left.length : right.length;
    hook(site, left.bytes, right.bytes, longer < most ? longer + 1 : most);
}

// A search compares the needle with the start of the haystack. A size of all ones means a string.
template <class Hook>
WAYFUZZ_INLINE void compare_needle(dsf_site site, const uint8_t *haystack, size_t haystack_size, const uint8_t *needle,
                                   size_t needle_size, Hook hook) {
    bool strings = needle_size == ~size_t{0};
    padded wanted(needle, needle_size, padded::capacity, strings);
    size_t limit = haystack_size < wanted.length ? haystack_size : wanted.length;
    hook(site, padded(haystack, limit, 1, strings).bytes, wanted.bytes, wanted.length);
}

// How a function's work follows from its arguments and result. The pass has the same list.
enum scan : unsigned { scan_size, scan_result, scan_until_found, scan_string, scan_both, scan_bytes_equal, scan_strings_equal };

WAYFUZZ_INLINE uint64_t scanned(dsf_site site, unsigned how, const uint8_t *a, const uint8_t *b, size_t size,
                                uint64_t result) {
    switch (how) {
    case scan_size: return size;
    case scan_result: return result;
    case scan_until_found:
        return result ? result - reinterpret_cast<uintptr_t>(a) : size == ~size_t{0} ? string_length(a, size) : size;
    case scan_string: return string_length(a, size);
    case scan_both: return string_length(a, ~size_t{0}) + string_length(b, size);
    default: return equal_prefix(a, b, size, how == scan_strings_equal, traits_of(site) & ignores_case);
    }
}

} // namespace wayfuzz
