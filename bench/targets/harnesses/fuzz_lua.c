/* Runs Lua source for up to 20,000 instructions in 8 MiB. It gets no files, no output, no debug library
   and no binary chunks: Lua makes no promise of safety for the last two. */
#include <stdint.h>
#include <stdlib.h>
#include "lauxlib.h"
#include "lua.h"
#include "lualib.h"

static int ticks;

static void *allocate(void *total, void *block, size_t old_size, size_t size) {
    size_t *used = total, others = *used - (block ? old_size : 0);
    if (size > (8 << 20) - others) return NULL;
    if (size == 0) free(block), block = NULL;
    else if (!(block = realloc(block, size))) return NULL;
    *used = others + size;
    return block;
}

static void tick(lua_State *lua, lua_Debug *unused) {
    (void)unused;
    if (++ticks < 20) return;
    lua_sethook(lua, tick, LUA_MASKCOUNT, 1); /* so that pcall cannot carry on */
    lua_pushnil(lua);
    lua_error(lua);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const luaL_Reg libraries[] = {{"_G", luaopen_base}, {"string", luaopen_string}, {"table", luaopen_table},
                                         {"math", luaopen_math}, {"coroutine", luaopen_coroutine}, {"utf8", luaopen_utf8}};
    static const char prelude[] = "dofile, loadfile, print = nil, nil, function() end math.randomseed(1) "
                                  "local any = load load = function(text) return any(text, '=load', 't') end";
    size_t used = 0;
    lua_State *lua = lua_newstate(allocate, &used);
    for (int i = 0; i < 6; i++) luaL_requiref(lua, libraries[i].name, libraries[i].func, 1), lua_pop(lua, 1);
    if (luaL_dostring(lua, prelude)) abort();
    ticks = 0;
    lua_sethook(lua, tick, LUA_MASKCOUNT, 1000);
    if (luaL_loadbufferx(lua, (const char *)data, size, "=input", "t") == LUA_OK) lua_pcall(lua, 0, 0, 0);
    lua_close(lua);
    return 0;
}
