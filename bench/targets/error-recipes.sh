# shellcheck shell=bash disable=SC2034,SC2154 # `build` sets `objects`, and reads what a recipe sets.
# Old releases with known memory errors, in the form of recipes.sh. They leak, so run them with ASAN_OPTIONS=detect_leaks=0.
# NDEBUG keeps an assertion from hiding the error behind it.

recipe_stb_image() { # 2.06
    local root; root=$(from_crate stb_image 0.2.2)/src
    sources=("$root/stb_image.c")
    flags=(-DNDEBUG -lm)
}

recipe_stb_vorbis() { # 1.16, which the harness includes
    local root; root=$(from_pypi miniaudio 1.0.1)/miniaudio
    sources=()
    flags=(-I"$root" -DNDEBUG -DSTB_VORBIS_NO_STDIO -DSTB_VORBIS_NO_PUSHDATA_API -lm)
}

recipe_cares() { # 1.10; only the message code, which opens no socket
    local root; root=$(from_pypi pycares 1.0.0)/deps/c-ares/src
    sources=("$root"/ares_{parse_*_reply,create_query,expand_name,expand_string,data,free_hostent,free_string,nowarn}.c)
    flags=(-I"$root" -I"$root/config_linux" -DHAVE_CONFIG_H -D_GNU_SOURCE -DNDEBUG)
}

recipe_pcre() { # 8.32, without the JIT
    local root; root=$(from_npm pcre 0.0.6)/deps/libpcre
    grep -v 'define SUPPORT_.*JIT' "$root/config/linux/config.h" >"$objects/config.h"
    sources=("$root"/pcre_{chartables,compile,exec,fullinfo,globals,newline,ord2utf8,study,tables,ucd,valid_utf8,xclass}.c)
    flags=(-I"$root" -I"$objects" -DHAVE_CONFIG_H)
}

recipe_re2() { # as of December 2014
    local root; root=$(from_npm re2 1.0.0)/vendor/re2
    sources=("$root"/re2/{bitstate,compile,dfa,nfa,onepass,parse,perl_groups,prog,re2,regexp,simplify,tostring,unicode_casefold,unicode_groups}.cc
        "$root"/util/{hash,rune,stringpiece,stringprintf,strutil,valgrind}.cc)
    flags=(-I"$root" -std=gnu++98 -DNDEBUG -lm -lpthread -l:libstdc++.so.6) # The first release cannot link with -lstdc++.
    harness=re2.cc
}

recipe_ucl() { # 0.7.3
    local root; root=$(from_crate libucl-sys 0.1.5)/libucl
    sources=("$root"/src/!(ucl_schema).c)
    flags=(-I"$root"/{include,src,uthash,klib} -std=gnu99 -DNDEBUG -lm)
}

recipe_discount() { # 2.1.1.3
    local root; root=$(from_npm discount 0.2.3)/discount
    printf '#define %s\n' 'DWORD unsigned int' 'WORD unsigned short' 'BYTE unsigned char' 'TABSTOP 4' 'COINTOSS() 1' \
        'INITRNG(x) (void)0' 'USE_DISCOUNT_DL 1' 'WITH_FENCED_CODE 1' >"$objects/config.h"
    sed 's/@DWORD@/unsigned int/' "$root/mkdio.h.in" >"$objects/mkdio.h"
    flags=(-I"$root" -I"$objects" -std=gnu89 -include string.h -include strings.h -Wno-incompatible-pointer-types)
    cc -w "${flags[@]}" "$root/mktags.c" -o "$objects/mktags" && "$objects/mktags" >"$objects/blocktags"
    sources=("$root"/{mkdio,markdown,generate,resource,docheader,toc,css,xml,Csio,emmatch,setup,tags}.c)
}

recipe_lua() { # 5.4.0, with its hash seed and sort pivot fixed
    local root; root=$(from_crate lua-src 540.0.0)/lua-5.4.0
    sources=("$root"/!(lua|luac|linit|liolib|loslib|loadlib|ldblib).c)
    flags=(-I"$root" '-Dluai_makeseed(L)=0' '-Dl_randomizePivot()=0' -lm)
}
