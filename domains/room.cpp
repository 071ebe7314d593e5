// Keeps the inputs whose accesses come nearest to the end of their objects. It needs ASan.
#include <wayfuzz/domain.h>

// For each access, 255 if it has touched its object's last byte, and less the more room it has left.
DSF_NEW_BITS(closeness, DSF_PER_SITE, DSF_REDUCE_MAX, 0, 8);

// An end that is further off than this is not looked for.
constexpr uint64_t max_room = 64 << 10;
// Closeness has 8 steps for each halving of the room.
constexpr unsigned step_bits = 3;

// The part of an object that a site has last been in. Without it, a loop over an array would take quadratic time.
struct stretch {
    uintptr_t start, end;
    bool is_end_known;
};
constexpr size_t stretch_count = 256;
static stretch stretches[stretch_count];

DSF_ON_RUN_START() { __builtin_memset(stretches, 0, sizeof stretches); }

__attribute__((noinline)) static void measure(dsf_site site, uintptr_t address, uint64_t bytes) {
    stretch &last = stretches[dsf_site_id(site) % stretch_count];
    if (address < last.start || address >= last.end) {
        uintptr_t limit = address + max_room;
        bool is_below = address < last.start && last.start < limit;
        uintptr_t end = dsf_object_end(address, is_below ? last.start : limit);
        last = is_below && end == last.start ? stretch{address, last.end, last.is_end_known} : stretch{address, end, end < limit};
    }
    if (last.is_end_known && bytes <= last.end - address)
        DSF_MAX(closeness, site, 255 - dsf_log_scale(last.end - address - bytes, step_bits));
}

DSF_ON_ACCESS(site, address, bytes) { measure(site, reinterpret_cast<uintptr_t>(address), bytes); }
