//! Compiles the runtime's C for the user's libc, and joins it with the runtime's Rust.

use crate::tool;
use anyhow::{Result, anyhow};
use std::path::Path;
use std::process::Command;

/// The objects that every program gets, apart from `heap.o`.
const ALWAYS_LINKED: &str = "asan.o glibc.o sanitizers.o signals.o start.o threads.o";
/// The objects of the archive, each of which is linked only into a program that uses it.
const LINKED_ON_DEMAND: &str = "main.o driver.o afl_loop.o afl_init.o";
/// The flags for the runtime's C. Sanitizers walk frame pointers to say where a block was allocated.
const COMPILE: &str = "-O2 -fPIC -fno-builtin -fno-omit-frame-pointer -Wall -Wextra -Werror -c";

/// Builds the files that a `Toolkit` links, in a folder that has the assets and the engine.
pub fn build(clang: &Path, major: u32, folder: &Path) -> Result<()> {
    let run = |program: &Path, words: &str| {
        tool::answer(Command::new(program).args(words.split(' ')).current_dir(folder)).map_err(|error| {
            anyhow!("could not build the runtime, since {error:#}: install clang-{major} and binutils")
        })
    };
    let parts = format!("heap.o {ALWAYS_LINKED} {LINKED_ON_DEMAND}");
    let sources: String =
        parts.split(' ').map(|object| format!(" c/{}", object.replace(".o", ".c"))).collect();
    run(clang, &format!("{COMPILE}{sources} c/static_heap.c"))?;
    run(clang, &format!("-r heap.o {ALWAYS_LINKED} rust.o -o runtime.o"))?;
    run(clang, &format!("{COMPILE} -DWAYFUZZ_NO_MALLOC c/heap.c"))?;
    run(clang, &format!("-r heap.o {ALWAYS_LINKED} rust.o -o runtime-no-malloc.o"))?;
    run(Path::new("ar"), &format!("rcs libmain.a {LINKED_ON_DEMAND}"))?;
    for name in parts.split(' ').chain(["engine", "rust.o"]) {
        std::fs::remove_file(folder.join(name))?;
    }
    Ok(())
}
