/* Generates XML documents, in each encoding, for `consume`. With PRINT, it is a program that turns each file
 * of choices that it is given into its document, for the judge. */
#include <stdio.h>
#include <uchar.h>
#include <wayfuzz/gen.h>

#ifndef PRINT
#define LLVMFuzzerTestOneInput consume
#include "../targets/harnesses/fuzz_expat.c"
#undef LLVMFuzzerTestOneInput
#endif

enum encoding { UTF8, LITTLE16, BIG16, LATIN1, ASCII };
typedef const char32_t *word;

static dsf_gen gen;
static enum encoding encoding;
static uint8_t document[4096];
static size_t length;

#define PART(name) DSF_GEN_PART(&gen, name)
#define MAYBE if (dsf_gen_bool(&gen))
#define SELDOM if (dsf_gen_pick(&gen, 4) == 3)
#define EACH while (dsf_gen_more(&gen))
#define ONE_OF(...) dsf_gen_one_of(&gen, ((word[]){__VA_ARGS__}))

static void put_byte(uint32_t byte) {
    if (length < sizeof document) document[length++] = (uint8_t)byte;
}

static void put_letter(uint32_t letter) {
    if (encoding >= LATIN1) {
        put_byte(letter < (encoding == ASCII ? 0x80 : 0x100) ? letter : 'x');
    } else if (encoding == UTF8) {
        int more = (letter > 0x7f) + (letter > 0x7ff) + (letter > 0xffff);
        put_byte((more ? 0xff80 >> more : 0) | letter >> 6 * more);
        while (more--) put_byte(0x80 | (letter >> 6 * more & 63));
    } else if (letter > 0xffff) {
        put_letter(0xd7c0 + (letter >> 10)), put_letter(0xdc00 | (letter & 1023));
    } else {
        put_byte(encoding == BIG16 ? letter >> 8 : letter), put_byte(encoding == BIG16 ? letter : letter >> 8);
    }
}

static void put(word text) {
    while (*text) put_letter(*text++);
}

static void space(void) { put(ONE_OF(U" ", U" ", U"\n", U"\r", U"\r\n", U"\t", U"  ")); }
static void gap(void) { SELDOM space(); }

static void name(void) {
    PART("name") {
        put(ONE_OF(U"a", U"b", U"p", U"é", U"中", U"_", U"x", U"xm", U"X", U"l", U"g", U"q"));
        SELDOM EACH put(ONE_OF(U"a", U"1", U"-", U".", U"é", U"中", U"·", U"t", U"l", U"L", U"M", U"mp", U"uo", U"po"));
    }
}

static void qualified_name(void) {
    PART("qualified name") {
        SELDOM { MAYBE put(U"xml:"); else name(), put(U":"); }
        name();
    }
}

static void letters(void) {
    put(ONE_OF(U"a", U" ", U"\n", U"\r", U"\r\n", U"\t", U"é", U"€", U"😀", U"]", U"]]", U"-a", U"?", U">", U"=", U"#", U"(", U"/",
               U"a line of text that is long enough to fill a small block "));
}

static void text(void) { PART("text") EACH letters(); }

static void reference(void) {
    PART("reference") {
        put(U"&");
        MAYBE name();
        else put(ONE_OF(U"amp", U"lt", U"gt", U"quot", U"apos", U"#32", U"#10", U"#13", U"#233", U"#8364", U"#x41", U"#xe9", U"#x20AC",
                        U"#x1F600", U"#38;#60", U"#xfffd", U"#xBbCd"));
        put(U";");
    }
}

static void value(void) {
    PART("value") {
        word quote = ONE_OF(U"\"", U"'");
        put(quote);
        EACH {
            SELDOM reference();
            else SELDOM put(*quote == '"' ? U"'" : U"\"");
            else letters();
        }
        put(quote);
    }
}

static void aside(void) {
    PART("aside") switch (dsf_gen_pick(&gen, 3)) {
        case 0: space(); break;
        case 1: put(U"<!--"), text(), put(U"-->"); break;
        default: put(U"<?"), name(); MAYBE space(), text(); put(U"?>");
    }
}

static void attribute(void) {
    PART("attribute") {
        space();
        SELDOM {
            put(U"xmlns");
            MAYBE put(U":"), name();
        } else SELDOM {
            put(U"xmlns:xml='http://www.w3.org/XML/1998/namespace'");
            return;
        } else {
            qualified_name();
        }
        gap(), put(U"="), gap(), value();
    }
}

static void content(void);

static void element(void) {
    PART("element") {
        put(U"<");
        size_t start = length;
        qualified_name();
        size_t end = length;
        MAYBE EACH attribute();
        gap();
        MAYBE {
            put(U">"), content(), put(U"</");
            while (start < end) put_byte(document[start++]);
            gap(), put(U">");
        } else {
            put(U"/>");
        }
    }
}

static void content(void) {
    EACH PART("content") switch (dsf_gen_pick(&gen, 5)) {
        case 0: letters(); break;
        case 1: reference(); break;
        case 2: aside(); break;
        case 3: put(U"<![CDATA["), text(), put(U"]]>"); break;
        default: element();
    }
}

static void external(void) {
    PART("external") {
        MAYBE put(U"PUBLIC"), space(), put(ONE_OF(U"''", U"\"-//A//b 1\"", U"' a\n\r (+,./:=?;!*#@$_%) '", U"\"'\""));
        else put(U"SYSTEM");
        space(), value();
    }
}

static void particle(bool is_group) {
    PART("particle") {
        if (is_group) {
            word joint = ONE_OF(U",", U"|");
            put(U"("), gap(), particle(dsf_gen_pick(&gen, 4) == 3);
            EACH gap(), put(joint), gap(), particle(dsf_gen_pick(&gen, 4) == 3);
            gap(), put(U")");
        } else {
            qualified_name();
        }
        put(ONE_OF(U"", U"?", U"*", U"+"));
    }
}

static void alternatives(void) { EACH gap(), put(U"|"), gap(), qualified_name(); }

static void attribute_definition(void) {
    PART("definition") {
        space();
        SELDOM put(ONE_OF(U"xmlns", U"xmlns:a", U"xmlns:p")); else qualified_name();
        space();
        SELDOM put(ONE_OF(U"(1", U"(a", U"( -é", U"(·", U"NOTATION (a", U"NOTATION  ( b")), alternatives(), gap(), put(U")");
        else put(ONE_OF(U"CDATA", U"ID", U"IDREF", U"IDREFS", U"ENTITY", U"ENTITIES", U"NMTOKEN", U"NMTOKENS"));
        space();
        MAYBE put(ONE_OF(U"", U"#FIXED ")), value(); else put(ONE_OF(U"#IMPLIED", U"#REQUIRED"));
    }
}

static void declaration(void) {
    PART("declaration") {
        switch (dsf_gen_pick(&gen, 7)) {
        case 0: aside(); return;
        case 1: put(U"%"), name(), put(U";"); return;
        case 2: put(U"<!ATTLIST"), space(), qualified_name(); EACH attribute_definition(); break;
        case 3:
            put(U"<!ELEMENT"), space(), qualified_name(), space();
            MAYBE particle(true);
            else MAYBE put(U"("), gap(), put(U"#PCDATA"), alternatives(), gap(), put(U")*");
            else put(ONE_OF(U"EMPTY", U"ANY", U"(#PCDATA)"));
            break;
        case 4: put(U"<!NOTATION"), space(), name(), space(); MAYBE external(); else put(U"PUBLIC 'a'"); break;
        default:
            put(U"<!ENTITY"), space();
            SELDOM put(U"%"), space();
            SELDOM put(ONE_OF(U"lt", U"amp")); else name();
            space();
            MAYBE value();
            else MAYBE put(U"'"), content(), put(U"'");
            else { external(); MAYBE space(), put(U"NDATA"), space(), name(); }
        }
        gap(), put(U">");
    }
}

static void prolog(void) {
    static const word names[] = {U"UTF-8", U"utf-16le", U"UTF-16BE", U"ISO-8859-1", U"us-ascii"};
    MAYBE if (encoding < LATIN1) put_letter(0xfeff);
    if (dsf_gen_bool(&gen) || encoding >= LATIN1) PART("XML declaration") {
        put(U"<?xml"), space(), put(U"version"), gap(), put(U"="), gap(), put(ONE_OF(U"'1.0'", U"\"1.1\""));
        if (dsf_gen_bool(&gen) || encoding >= LATIN1)
            space(), put(U"encoding='"), put(dsf_gen_bool(&gen) && (encoding == LITTLE16 || encoding == BIG16) ? U"UTF-16" : names[encoding]), put(U"'");
        MAYBE space(), put(ONE_OF(U"standalone='yes'", U"standalone=\"no\""));
        gap(), put(U"?>");
    }
    SELDOM EACH aside();
    MAYBE PART("document type") {
        put(U"<!DOCTYPE"), space(), qualified_name();
        SELDOM space(), external();
        gap();
        MAYBE { put(U"["); EACH declaration(); put(U"]"), gap(); }
        put(U">");
        SELDOM aside();
    }
}

static void generate(const uint8_t *data, size_t size) {
    gen = dsf_gen_start(data, size), length = 0;
    PART("encoding") encoding = (enum encoding)dsf_gen_range(&gen, UTF8, ASCII);
    PART("prolog") prolog();
    element();
    EACH aside();
    dsf_gen_show(&gen, document, length);
}

#ifdef PRINT
int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        static uint8_t choices[1 << 16];
        FILE *file = fopen(argv[i], "rb");
        generate(choices, fread(choices, 1, sizeof choices, file));
        file = freopen(argv[i], "wb", file);
        fwrite(document, 1, length, file), fclose(file);
    }
}
#else
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    generate(data, size);
    return consume(document, length);
}
#endif
