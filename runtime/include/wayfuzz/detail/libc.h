// Turns the arguments of libc's string functions into those of DSF_ON_MEMCMP and DSF_ON_SCAN.
// It calls no libc function, since a sanitizer would check that call as if it were the target's.
#pragma once
#include "site.h"

namespace wayfuzz {

constexpr size_t page_bytes = 4096;
// The size that the pass gives for a string, which ends only at its terminator.
constexpr size_t no_limit = ~size_t{0};

WAYFUZZ_INLINE uint8_t lower_case(uint8_t byte) { return byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte; }

inline size_t string_length(const uint8_t *text, size_t limit) {
    size_t length = 0;
    while (length < limit && text[length]) length++;
    return length;
}

// Returns how many bytes at the start are equal, all of which the real call must have read.
inline size_t equal_prefix(const uint8_t *a, const uint8_t *b, size_t limit, bool strings, bool any_case) {
    size_t length = 0;
    while (length < limit && (any_case ? lower_case(a[length]) == lower_case(b[length]) : a[length] == b[length]) &&
           !(strings && !a[length]))
        length++;
    return length;
}

// A copy of the start of an operand, padded with zeros so that a hook may read it as far as the other one.
struct padded_copy {
    static constexpr size_t capacity = 64;
    uint8_t bytes[capacity] = {};
    size_t length = 0;

    // An array need not be terminated. Past the `known` bytes that the real call reads, the copy
    // therefore stays within the page, where it cannot fault.
    padded_copy(const uint8_t *from, size_t limit, size_t known, bool string) {
        size_t end = limit < capacity ? limit : capacity;
        size_t next_page = -reinterpret_cast<uintptr_t>(from) % page_bytes;
        if (known <= next_page && next_page < end) end = next_page;
        // A byte that is stored might be `length` itself, for all that the compiler knows.
        size_t copied = 0;
        for (; copied < end && (!string || from[copied]); copied++) bytes[copied] = from[copied];
        length = copied;
    }
};

// Calls `hook` for `strcmp` and the like, with both strings up to the longer one's terminator.
template <class Hook>
WAYFUZZ_INLINE void compare_strings(dsf_site site, const uint8_t *a, const uint8_t *b, size_t limit, Hook hook) {
    size_t max_length = limit < padded_copy::capacity ? limit : padded_copy::capacity;
    size_t known = equal_prefix(a, b, max_length, true, traits_of(site) & ignores_case) + 1;
    padded_copy left(a, max_length, known, true);
    padded_copy right(b, max_length, known, true);
    size_t longer = left.length > right.length ? left.length : right.length;
    hook(site, left.bytes, right.bytes, longer < max_length ? longer + 1 : max_length);
}

// Calls `hook` for `strstr` and the like, as if they compared the needle with the start of the haystack.
template <class Hook>
WAYFUZZ_INLINE void compare_needle(dsf_site site, const uint8_t *haystack, size_t haystack_size, const uint8_t *needle,
                                   size_t needle_size, Hook hook) {
    bool strings = needle_size == no_limit;
    padded_copy wanted(needle, needle_size, padded_copy::capacity, strings);
    size_t limit = haystack_size < wanted.length ? haystack_size : wanted.length;
    hook(site, padded_copy(haystack, limit, 1, strings).bytes, wanted.bytes, wanted.length);
}

// The ways in which a libc function's work follows from its arguments and result. The pass has the same list.
enum scan : unsigned {
    scan_size, scan_result, scan_until_found, scan_string, scan_both, scan_bytes_equal, scan_strings_equal, scan_printed
};

// Returns how many bytes a call went through. `how` is a `scan`.
WAYFUZZ_INLINE uint64_t scanned(dsf_site site, unsigned how, const uint8_t *a, const uint8_t *b, size_t size,
                                uint64_t result) {
    switch (how) {
    case scan_size: return size;
    case scan_result: return result;
    case scan_printed: return static_cast<int>(result) < 0 ? 0 : static_cast<int>(result);
    case scan_until_found:
        return result ? result - reinterpret_cast<uintptr_t>(a) : size == no_limit ? string_length(a, size) : size;
    case scan_string: return string_length(a, size);
    case scan_both: return string_length(a, no_limit) + string_length(b, size);
    default: return equal_prefix(a, b, size, how == scan_strings_equal, traits_of(site) & ignores_case);
    }
}

} // namespace wayfuzz
