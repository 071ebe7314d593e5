/* One step a byte. Every step runs the same code, so only the map `visited` shows progress. */
#include <assert.h>
#include <wayfuzz.h>
DSF_NEW(visited, 5 * 32, DSF_REDUCE_BIT_UNION, 0);
static const char MAZE[5][32] = {"###############################", "# #   #   #   #   #   #   #  X#",
    "# # # # # # # # # # # # # # ###", "#   #   #   #   #   #   #   ###", "###############################"};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    for (size_t i = 0, x = 1, y = 1; i < size && MAZE[y][x] != '#'; i++) {
        DSF_BIT(visited, y * 32 + x, 1);
        assert(MAZE[y][x] != 'X');
        x += "\2\1\0\1"[data[i] & 3] - 1, y += "\1\2\1\0"[data[i] & 3] - 1;
    }
    return 0;
}
