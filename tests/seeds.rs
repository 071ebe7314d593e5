//! Folders of seeds as people have them.

use crate::lab::{Lab, findings};

#[test]
fn each_seed_is_used_or_skipped_with_a_reason() {
    let lab = Lab::with_target(
        "",
        "HARNESS { if (size == 1 && *data == 'a') abort();
        if (size == 1 && *data == 'b') abort();
        if (size == 1 && *data == 'c') abort();
        if (size == 1 && *data == 'd') abort();
        if (size == 4096) abort(); return 0; }",
    );
    lab.write("my séeds/deep/er/a", "a")
        .write("elsewhere", "b")
        .write("my séeds/.c", "c")
        .write("my séeds/.git/d", "d");
    lab.write("my séeds/empty", "")
        .ok("cd 'my séeds'; ln -s ../elsewhere link; ln -s absent broken; ln -s .. deep/loop
        mkfifo pipe; truncate -s 1G huge; ln -s /proc/self/mem unreadable");
    let run = lab.exits(1, "wayfuzz run -i 'my séeds' -o out --runs 0 -- ./target");
    for line in [
        "broken': No such file",
        "loop': it links to",
        "pipe': it is not a plain file",
        ".git': the folder is hidden",
        "unreadable': ",
        "1 seed will be cut",
    ] {
        run.says(line);
    }
    assert_eq!(findings(&lab.sh("wayfuzz show out --json").json()), [1, 2, 3, 5].map(|line| ("crash", line)));
    lab.exits(1, "wayfuzz merge -o merged 'my séeds' -- ./target").says("huge': it is over 64 MiB");
}
