// Keeps the inputs that allocate, free and use blocks in a new order, by site.
#include <wayfuzz/domain.h>

// Blocks from one allocation site are of one kind. For each call that frees, the kinds that it has freed.
DSF_NEW_BITS(kinds_freed, DSF_PER_SITE, DSF_REDUCE_BIT_UNION, 0, 16);
// For each load and store, the sites that had last freed a block of the kind that it then used. Such a run is a
// use after free but for its choice of block.
DSF_NEW_BITS(used_after, DSF_PER_SITE, DSF_REDUCE_BIT_UNION, 0, 16);
DSF_ROUGH_COUNTS();

// Only the start of a block is known as its kind's, in granules of the allocator's alignment.
constexpr uint64_t granule_bytes = 16, known_bytes = 128, granule_count = 8192;
constexpr unsigned bits_in_a_key = 16;

static struct { uint32_t granule; uint8_t kind, granules; } owners[granule_count];
// For each kind, a bit for the site that last freed one of its blocks. The kind 0 stands for all other memory.
static uint16_t last_free[256];

static uint8_t kind_at(const void *address) {
    uint32_t granule = reinterpret_cast<uintptr_t>(address) / granule_bytes;
    return owners[granule % granule_count].granule == granule ? owners[granule % granule_count].kind : 0;
}

static void set_kind(const void *block, uint8_t granules, uint8_t kind) {
    uint32_t first = reinterpret_cast<uintptr_t>(block) / granule_bytes;
    for (uint32_t granule = first; granule != first + granules; granule++)
        owners[granule % granule_count] = {granule, kind, granules};
}

DSF_ON_RUN_START() { __builtin_memset(last_free, 0, sizeof last_free); }

DSF_ON_NEW_BLOCK(site, block, bytes) {
    uint64_t known = bytes < known_bytes ? bytes : known_bytes;
    set_kind(block, (known + granule_bytes - 1) / granule_bytes, 1 + dsf_site_id(site) % 255);
}

DSF_ON_FREE_BLOCK(site, block) {
    uint8_t kind = kind_at(block);
    if (!kind) return;
    DSF_BIT(kinds_freed, site, 1u << kind % bits_in_a_key);
    last_free[kind] = 1u << dsf_site_id(site) % bits_in_a_key;
    set_kind(block, owners[reinterpret_cast<uintptr_t>(block) / granule_bytes % granule_count].granules, 0);
}

DSF_ON_LOAD(site, address, bytes) { DSF_BIT(used_after, site, last_free[kind_at(address)]); }
DSF_ON_STORE(site, address, bytes) { DSF_BIT(used_after, site, last_free[kind_at(address)]); }
