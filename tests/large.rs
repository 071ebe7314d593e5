//! Seeds of many kilobytes or megabytes.

use crate::lab::{Lab, findings};
use serde_json::Value;

fn max_len(lab: &Lab, campaign: &str) -> u64 {
    let manifest = std::fs::read(lab.path(&format!("{campaign}/campaign.json"))).unwrap();
    serde_json::from_slice::<Value>(&manifest).unwrap()["options"]["max_len"].as_u64().unwrap()
}

/// Bytes that repeat nothing, as compressed data does.
fn noise(length: usize) -> Vec<u8> {
    let steps = std::iter::successors(Some(1u64), |state| {
        Some(state.wrapping_mul(6364136223846793005).wrapping_add(1))
    });
    steps.map(|state| (state >> 56) as u8).take(length).collect()
}

/// A file whose last four bytes give the offset of its table, which lies far from both its ends.
fn archive(length: usize) -> Vec<u8> {
    let table = length / 3 + 1234;
    let mut bytes = noise(length);
    bytes[table..][..12].copy_from_slice(b"TABL\x01\0\0\0\x07\0\0\0");
    bytes[length - 4..].copy_from_slice(&(table as u32).to_le_bytes());
    bytes
}

/// Reads an `archive` that is at least 90% of `LENGTH`, and aborts on line 4 if two fields of its table have been changed.
const READER: &str = "static void parse(const uint8_t *data, size_t size) { uint32_t at, kind; if (size < LENGTH / 10 * 9) return;
    memcpy(&at, data + size - 4, 4); if (at > size - 16 || memcmp(data + at, \"TABL\", 4)) return;
    memcpy(&kind, data + at + 8, 4); if (data[at + 4] < 200) return; KEEP(0);
    if (kind == 0x5eedc0de) abort(); }\n";

#[test]
fn the_length_limit_follows_the_seeds_of_a_new_campaign_and_of_its_store() {
    let lab = Lab::with_target(
        "",
        "HARNESS { if (size < 20000 || memcmp(data, \"%PDF\", 4) || memcmp(data + size - 5, \"%%EOF\", 5)) return 0;
        if (data[5] == '!') abort(); return 0; }",
    );
    lab.ok("mkdir seeds; { printf %%PDF-1; seq 20000; printf %%%%EOF; } > seeds/a.pdf");
    let length = lab.files("seeds")[0].len() as u64;
    let run = "wayfuzz run --seed 1 --time 300 --stop-on-finding";
    lab.exits(1, &format!("{run} -o out -i seeds --runs 1000000 --sync store -- ./target")).omits("cut");
    assert_eq!(max_len(&lab, "out"), length + 4096);
    lab.sh(&format!("{run} -o node --runs 10 --sync store -- ./target"));
    assert_eq!(max_len(&lab, "node"), length + 4096);

    lab.ok(&format!("{run} -o resumed --runs 10 -- ./target"));
    lab.ok(&format!("{run} -o resumed -i seeds --runs 10 -- ./target"))
        .says("1 seed will be cut to 4096 bytes");
    lab.ok(&format!("{run} -o given -i seeds --max-len 500 --runs 10 -- ./target")).says("cut to 500 bytes");
    assert_eq!([max_len(&lab, "resumed"), max_len(&lab, "given")], [4096, 500]);
}

#[test]
fn a_table_in_the_middle_of_megabytes_is_found_and_mutated_in_each_kind_of_target() {
    let length = 2_000_000;
    let mapped = "#include <sys/mman.h>\n#include <fcntl.h>\nstatic void map(int fd) { size_t size = lseek(fd, 0, SEEK_END); parse(mmap(0, size, PROT_READ, MAP_PRIVATE, fd, 0), size); }\n";
    for (flags, entry, command) in [
        ("", "HARNESS { parse(data, size); return 0; }", "./target"),
        ("-fsanitize=address", "HARNESS { parse(data, size); return 0; }", "./target"),
        (
            "",
            "int main(void) { unsigned char *data = __AFL_FUZZ_TESTCASE_BUF; while (__AFL_LOOP(9999)) parse(data, __AFL_FUZZ_TESTCASE_LEN); }",
            "./target",
        ),
        ("", "int main(void) { map(0); }", "./target"),
        ("", "int main(int argc, char **argv) { map(open(argv[1], O_RDONLY)); }", "./target @@"),
    ] {
        let lab =
            Lab::with_target(&format!("-DLENGTH={length} {flags}"), &format!("{READER}{mapped}{entry}"));
        let shown = lab
            .write("seeds/a", archive(length))
            .fuzz_command("-i seeds --runs 100000 --stop-on-finding", command);
        assert_eq!(findings(&shown), [("crash", 4)], "{entry}");
        assert_eq!(shown["findings"][0]["reproducible"], true);
    }
}

#[test]
fn a_target_that_writes_to_its_large_input_gets_each_mutant_as_it_was_made() {
    // Each run leaves a mark that no single mutation would make.
    let check = "static const char MARK[] = \"\\x93\\x11\\xe7\\x5a\\xc4\\x08\\x7b\";
        static void check(uint8_t *data, size_t size) { if (size < 90000) return; uint8_t differs = 0;
        for (int i = 0; i < 700; i++) { differs |= data[50000 + i] ^ MARK[i % 7] ^ i; data[50000 + i] = MARK[i % 7] ^ i; } if (!differs) abort(); }\n";
    for (entry, command) in [
        ("HARNESS { check((uint8_t *)data, size); return 0; }", "./target"),
        (
            "int main(int argc, char **argv) { static uint8_t data[200000]; FILE *file = fopen(argv[1], \"r+\"); size_t size = fread(data, 1, sizeof data, file);
            check(data, size); rewind(file); fwrite(data, 1, size, file); }",
            "./target @@",
        ),
    ] {
        let lab = Lab::with_target("", &format!("{check}{entry}"));
        assert_eq!(findings(&lab.write("seeds/a", noise(100_000)).fuzz_command("-i seeds --runs 3000", command)), []);
    }
}

#[test]
fn a_large_seed_gives_way_to_a_cut_that_does_as_well() {
    let lab = Lab::with_target(
        "--domains=coverage",
        "HARNESS { if (size > 3000 && !memcmp(data, \"HEAD\", 4) && !memcmp(data + size - 4, \"TAIL\", 4)) KEEP(data); return 0; }",
    );
    lab.write("seeds/a", [b"HEAD", &noise(1_000_000)[..], b"TAIL"].concat()).fuzz("-i seeds --runs 5000");
    let queue = lab.files("out/queue");
    assert!(
        queue
            .iter()
            .any(|input| input.len() > 3000 && input.starts_with(b"HEAD") && input.ends_with(b"TAIL"))
    );
    assert!(queue.iter().all(|input| input.len() <= 8192));
}

#[test]
fn seeds_that_the_time_left_over_are_named_in_the_last_line() {
    let lab = Lab::with_target("", "HARNESS { usleep(200000); return 0; }");
    (0..200).for_each(|number| _ = lab.write(&format!("seeds/{number}"), number.to_string()));
    lab.ok("wayfuzz run -o out -i seeds --time 1 -- ./target 2>&1 | tail -1").says("seeds did not run");
}
