//! Complexity bombs of binary formats, references and amplification, and those that only long inputs or a clock show.

use crate::lab::{Lab, list};
use serde_json::Value;

/// A target with every domain that counts a cost.
fn target(source: &str) -> Lab {
    Lab::with_target("-O2 --domains=cmp,perf,mem", source)
}

/// Searches from a seed until the first finding, and returns that.
#[track_caller]
fn first_finding(lab: &Lab, seed: &[u8]) -> Value {
    let shown = lab.write("seeds/seed", seed).fuzz("-i seeds --runs 3000000 --stop-on-finding");
    list(&shown["findings"])
        .first()
        .unwrap_or_else(|| panic!("no finding in {} runs", shown["execs"]))
        .clone()
}

#[track_caller]
fn is_bomb(finding: &Value, resource: &str, line: u64) {
    let found = (&finding["kind"], &finding["resource"], &finding["location"]["line"]);
    assert_eq!(found, (&"superlinear".into(), &resource.into(), &line.into()), "{finding}");
}

/// Hands `grow` a bad input, and gives it nearly no runs for a search of its own. Returns what it prints.
#[track_caller]
fn grown_from(lab: &Lab, input: impl AsRef<[u8]>) -> String {
    lab.write("witness", input)
        .exits(1, "wayfuzz grow grown witness --seed 1 --runs 300 --time 300 -- ./target")
        .out
}

#[test]
fn three_parts_of_which_two_must_be_equally_long() {
    let lab = target(
        "HARNESS { size_t i = 0, columns = 0, rules = 0;
        for (; i < size && data[i] != '\\n'; i++) columns += data[i] == '|';
        for (i++; i + 1 < size && data[i] == '-' && data[i + 1] == '|'; i += 2) rules++;
        if (!columns || rules != columns || i >= size || data[i] != '\\n') return 0;
        for (i++; i < size && data[i] != '\\n'; i++) { size_t cells = 0;
            for (; i < size && data[i] != '\\n'; i++) cells += data[i] == '|';
            for (; cells < columns; cells++) KEEP(cells); }
        return 0; }",
    );
    let bomb = first_finding(&lab, b"a|b|\n-|-|\nc|d|\ne|\n");
    is_bomb(&bomb, "time", 7);
    assert_eq!(list(&bomb["pattern"]).iter().filter(|part| part["repeated"] == true).count(), 3);
    assert!(
        grown_from(&lab, format!("{}\n{}\n{}", "a|".repeat(20), "-|".repeat(20), "a\n".repeat(20)))
            .contains("O(n²)")
    );
}

#[test]
fn boxes_whose_sizes_nest() {
    let lab = target(
        "static void boxes(const uint8_t *at, size_t left) { while (left >= 8) {
            size_t size = (size_t)at[0] << 24 | at[1] << 16 | at[2] << 8 | at[3]; if (size < 8 || size > left) return;
            if (!memcmp(at + 4, \"trak\", 4)) boxes(at + 8, size - 8);
            KEEP(at); at += size; left -= size; } }
        HARNESS { boxes(data, size); return 0; }",
    );
    let bomb = first_finding(&lab, b"\0\0\0\x18trak\0\0\0\x10trak\0\0\0\x08free");
    assert_eq!((&bomb["resource"], &bomb["order"]), (&"stack".into(), &1.0.into()));
    lab.exits(1, "wayfuzz show out").says("stack overflow  target.c").omits("superlinear");
    let witness = (1..=20u32).rev().flat_map(|depth| [(8 * depth).to_be_bytes(), *b"trak"].concat());
    assert!(grown_from(&lab, Vec::from_iter(witness)).contains("stack overflow"));
}

#[test]
fn messages_whose_varint_lengths_nest_behind_a_checksum() {
    let lab = target(
        "static void message(const uint8_t *at, const uint8_t *end) { while (at < end) {
            int is_nested = *at++ == 0x12; size_t size = 0;
            for (int shift = 0; at < end && shift < 35; shift += 7) { size |= (size_t)(*at & 127) << shift; if (*at++ < 128) break; }
            if (size > (size_t)(end - at)) return;
            if (is_nested) message(at, at + size);
            KEEP(at); at += size; } }
        HARNESS { uint32_t sum = ~0u, stored; if (size < 4) return 0; memcpy(&stored, data + size - 4, 4);
            for (size_t i = 0; i < size - 4; i++) { sum ^= data[i]; for (int bit = 0; bit < 8; bit++) sum = sum >> 1 ^ (sum & 1) * 0xedb88320; }
            if (~sum == stored) message(data, data + size - 4);
            return 0; }",
    );
    lab.ok("python3 -c 'import sys, zlib; m = b\"\\x12\\x07\\x0a\\x05hello\"; open(\"seed\", \"wb\").write(m + zlib.crc32(m).to_bytes(4, \"little\"))'");
    let bomb = first_finding(&lab, &std::fs::read(lab.path("seed")).unwrap());
    assert_eq!(bomb["resource"], "stack");
    lab.exits(1, "wayfuzz show out").says("leb128(bytes").says("le32(crc32(");
    lab.ok(&format!(
        "wayfuzz export out {} sent; python3 sent/make-input.py {} > made",
        bomb["id"], bomb["input_bytes"]
    ));
    lab.ok(&format!("cmp made out/{}", bomb["input"]));
}

#[test]
fn a_counted_table_whose_offsets_fall() {
    let lab = target(
        "static uint32_t word(const uint8_t *at) { uint32_t value; memcpy(&value, at, 4); return value; }
        HARNESS { if (size < 8 || memcmp(data, \"DIR1\", 4) || word(data + 4) != (size - 8) / 6) return 0;
            size_t count = word(data + 4); uint32_t *sorted = calloc(count + 1, 4);
            for (size_t i = 0; i < count && !memcmp(data + 8 + 6 * i, \"EN\", 2); i++) {
                uint32_t at = word(data + 10 + 6 * i); size_t low = 0, high = i;
                while (low < high) { size_t middle = (low + high) / 2; if (sorted[middle] < at) low = middle + 1; else high = middle; }
                if (low < i && sorted[low] == at) break;
                memmove(sorted + low + 1, sorted + low, 4 * (i - low)); sorted[low] = at; }
            KEEP(sorted); free(sorted); return 0; }",
    );
    is_bomb(&first_finding(&lab, b"DIR1\x03\0\0\0EN\x01\0\0\0EN\x05\0\0\0EN\x09\0\0\0"), "time", 8);
    let rows = (1..=20u32).rev().flat_map(|at| [&b"EN"[..], &at.to_le_bytes()].concat());
    let printed = grown_from(&lab, [&b"DIR1\x14\0\0\0"[..], &Vec::from_iter(rows)].concat());
    assert!(printed.contains(r#""DIR1" + le32(n) + ("EN" + le32(n - i)) × n"#), "{printed}");
}

#[test]
fn definitions_that_each_use_the_one_before_twice() {
    let lab = target(
        "static struct name { const uint8_t *name, *text; size_t length, size; int is_open; } names[64]; static size_t count;
        static const uint8_t *find(const uint8_t *at, const uint8_t *end, int byte) { const uint8_t *it = memchr(at, byte, end - at); return it ? it : end; }
        static int expand(const uint8_t *at, const uint8_t *end) { for (; at < end; at++) { KEEP(at); if (*at != '$') continue;
            const uint8_t *stop = find(at, end, ';'); struct name *it = names;
            while (it < names + count && (it->length != (size_t)(stop - at - 1) || memcmp(it->name, at + 1, it->length))) it++;
            if (stop == end || it == names + count || it->is_open) return 0;
            it->is_open = 1; if (!expand(it->text, it->text + it->size)) return 0;
            it->is_open = 0; at = stop; } return 1; }
        HARNESS { const uint8_t *end = data + size;
            for (count = 0; count < 64 && end - data > 5 && !memcmp(data, \"<def \", 5); count++) {
                const uint8_t *equals = find(data, end, '='), *close = find(equals, end, '>'); if (close == end) return 0;
                names[count] = (struct name){data + 5, equals + 1, equals - data - 5, close - equals - 1, 0}; data = close + 1; }
            expand(data, end); return 0; }",
    );
    let is_exponential = |finding: &Value| finding["order"] == "exponential";
    lab.write("seed", "<def a=x>$a;")
        .exits(1, "wayfuzz grow out seed --seed 1 --runs 30000 --time 300 -- ./target");
    let shown = lab.exits(1, "wayfuzz show out --json").json();
    assert!(list(&shown["findings"]).iter().any(is_exponential), "{}", shown["findings"]);
    let definitions = String::from_iter((0..20).map(|i| format!("<def e{}=$e{i};$e{i};>", i + 1)));
    assert!(grown_from(&lab, format!("<def e0=x>{definitions}$e20;")).contains("exponential"));
}

#[test]
fn keys_that_collide_in_a_hash_with_a_small_multiplier_or_one_that_its_comparisons_show() {
    for multiplier in [33, 48271] {
        let lab = target(&format!(
            "static struct node {{ struct node *next; uint32_t hash; const uint8_t *key; size_t size; }} *buckets[1 << 22], *nodes;
            HARNESS {{ struct node *free_node = nodes = malloc((size + 1) * sizeof *nodes); uint32_t hash = 5381;
                for (size_t i = 0, start = 0; i < size; i++) {{ if (data[i] != '&') {{ hash = hash * {multiplier} + data[i]; continue; }}
                    struct node **bucket = &buckets[hash * 2654435761u >> 10], *it = *bucket;
                    while (it && (it->hash != hash || it->size != i - start || memcmp(it->key, data + start, it->size))) it = it->next;
                    if (!it) *free_node = (struct node){{*bucket, hash, data + start, i - start}}, *bucket = free_node++;
                    start = i + 1, hash = 5381; }}
                while (free_node > nodes) buckets[(--free_node)->hash * 2654435761u >> 10] = 0;
                free(nodes); return 0; }}"
        ));
        is_bomb(&first_finding(&lab, b"name&colour&size&"), "time", 5);
        lab.exits(1, "wayfuzz show out").says("bits(i, ");
    }
}

#[test]
fn a_token_that_is_scanned_again_after_each_buffer() {
    for buffer in [4096, 65536] {
        let lab = target(&format!(
            "HARNESS {{ for (size_t start = 0, have = 0; have < size;) {{ have = have + {buffer} < size ? have + {buffer} : size;
                while (start < have) {{ if (data[start] != '<') {{ start++; continue; }} size_t end = start;
                    while (end < have && data[end] != '>') end++;
                    if (end == have) break;
                    KEEP(end); start = end + 1; }} }} return 0; }}"
        ));
        let bomb = first_finding(&lab, b"<a>");
        is_bomb(&bomb, "time", 3);
        lab.exits(1, "wayfuzz check out").says("still there");
    }
}

#[test]
fn a_table_that_never_shrinks_and_is_cleared_again_and_again() {
    let lab = target(
        "HARNESS { size_t room = 8, used = 0; uint64_t *table = calloc(room, 8);
            for (size_t i = 0; i < size; i++) { if (data[i] == ';') memset(table, 0, room * 8), used = 0;
                else if (data[i] >= 'a') { if (used == room) table = realloc(table, (room *= 2) * 8); table[used++] = data[i]; } }
            KEEP(table); free(table); return 0; }",
    );
    is_bomb(&first_finding(&lab, b"a;"), "time", 2);
}

#[test]
fn a_harness_with_a_custom_mutator_has_its_bomb_found() {
    let lab = target(
        "size_t LLVMFuzzerMutate(uint8_t *, size_t, size_t);
        size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) { return LLVMFuzzerMutate(data, size, room); }
        HARNESS { for (size_t i = 0; i < size; i++) if (data[i] == '[')
            for (size_t j = i; j < size && data[j] != ']'; j++) KEEP(j);
            return 0; }",
    );
    // Longer mutants would only make the runs before the first pattern slow.
    let shown = lab.write("seeds/seed", "x").fuzz("-i seeds --runs 3000000 --max-len 256 --stop-on-finding");
    is_bomb(&shown["findings"][0], "time", 4);
}

#[test]
fn linear_output_that_passes_the_memory_limit_is_an_oom_with_its_pattern_and_ratio() {
    let source = |most: usize| {
        format!(
            "HARNESS {{ uint8_t *out = 0; size_t used = 0, room = 0;
            for (size_t i = 0; i + 4 <= size && data[i] == 'R' && used < {most}; i += 4) {{ used += data[i + 1] << 8;
                if (used > room) out = realloc(out, room = 2 * used); }}
            KEEP(out); free(out); return 0; }}"
        )
    };
    let lab = target(&source(1 << 40));
    let oom = first_finding(&lab, b"R\x03ab");
    assert_eq!((&oom["kind"], &oom["amplifies"]), (&"oom".into(), &"memory".into()));
    assert!(oom["ratio"].as_u64() > Some(1000) && oom["input_bytes"].as_u64() <= Some(1 << 20), "{oom}");
    lab.exits(1, "wayfuzz show out").says("pattern   ").says("times that");
    lab.ok(&format!("wayfuzz expand out {} {} | cmp - out/{}", oom["id"], oom["input_bytes"], oom["input"]));
    lab.exits(1, "wayfuzz check out").says("still there");
    lab.source("bounded.c", &source(64 << 20))
        .ok("wayfuzz-cc -O2 --domains=cmp,perf,mem bounded.c -o bounded");
    lab.ok("wayfuzz check out -- ./bounded; wayfuzz grow control seeds --seed 1 --runs 20000 --time 300 -- ./bounded");
}

/// A harness that calls `work`, which a plain compiler has built.
fn with_plain_library(library: &str) -> Lab {
    let lab = Lab::new();
    lab.source("library.c", library)
        .source("target.c", "void work(const uint8_t *, size_t);\nHARNESS { work(data, size); return 0; }");
    lab.ok("clang-22 -O1 -I\"$REPO/runtime/include\" -c library.c; wayfuzz-cc -O1 --domains=perf target.c library.o -o target");
    lab
}

#[test]
#[ignore = "slow: make test-projects"]
fn linear_work_that_passes_the_timeout_is_a_hang_with_its_pattern_even_in_a_plain_library() {
    let lab = with_plain_library(
        "void work(const uint8_t *data, size_t size) { for (size_t i = 0; i < size; i++) if (data[i] == 'z') for (int j = 0; j < 30000; j++) KEEP(j); }",
    );
    grown_from(&lab, "z".repeat(20));
    let shown = lab.exits(1, "wayfuzz show grown --json").json();
    let [hang] = list(&shown["findings"]) else { panic!("{}", shown["findings"]) };
    assert_eq!(
        (&hang["kind"], &hang["amplifies"], &hang["pattern"][0]["repeated"]),
        (&"hang".into(), &"time".into(), &true.into())
    );
    assert!(hang["ratio"].as_u64() > Some(1000), "{hang}");
}

#[test]
fn growth_that_no_counter_sees_is_proven_by_processor_time_and_waiting_is_not() {
    let library = |cost: &str| {
        format!(
            "void work(const uint8_t *data, size_t size) {{ size_t n = 0; for (size_t i = 0; i < size; i++) n += data[i] == 'z'; {cost} }}"
        )
    };
    let lab = with_plain_library(&library("for (size_t j = 0; j < n * n; j++) KEEP(j);"));
    let printed = grown_from(&lab, format!("start{}", "z".repeat(20)));
    assert!(
        printed.contains("O(n²) by processor time  target.c:2") && printed.contains(r#"pattern   "z" × n"#),
        "{printed}"
    );
    assert_eq!(
        lab.exits(1, "wayfuzz check grown --json").json()["findings"][0]["proven_by"],
        "processor_time"
    );
    let waits = with_plain_library(&library("usleep(n < 20000 ? n * n / 1000 : 400000);"));
    lab.ok(&format!("wayfuzz check grown -- '{}'", waits.path("target").display())).says("1 fixed");
}
