//! Writes an export's folder. It replaces an earlier export, but no file that a person has edited.

use crate::files::input_name;
use crate::text;
use anyhow::{Context, Result, ensure};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

pub const ADVISORY: &str = "advisory.md";
pub const STACK: &str = "stack.txt";
pub const INPUT: &str = "input";
pub const OTHER_INPUT: &str = "other-input";
/// The start of the names of the inputs that have to run first.
pub const EARLIER: &str = "earlier-input-";
pub const SCRIPT: &str = "make-input.py";
pub const SEND_SCRIPT: &str = "send-input.py";
pub const C_TEST: &str = "regression_test.c";
pub const RUST_TEST: &str = "regression_test.rs";
pub const PYTHON_TEST: &str = "test_regression.py";
pub const PYTHON_HARNESS: &str = "harness.py";
pub const PYTHON_PROVIDER: &str = "fuzzed_data_provider.py";
pub const SHELL_TEST: &str = "regression_test.sh";
pub const HEADER: &str = "wayfuzz.h";
/// The start of the advisory's last line, which has a hash of all the files as they were written.
const SEAL: &str = "\n<!-- Written by wayfuzz export; hash of the files: ";

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}: give a folder that you may write to", text::quoted(path))
}

/// `id` is that of the finding whose files they are.
pub fn write(folder: &Path, id: &str, mut files: Vec<(String, Vec<u8>)>) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| cannot_write(folder))?;
    let old = earlier_files(folder).with_context(|| cannot_write(folder))?;
    ensure!(
        old.is_empty() || is_unedited(old.clone()),
        "{} has a {} that is not as export left it: give another folder",
        text::quoted(folder),
        old.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(" or ")
    );
    if old.iter().any(|(name, bytes)| name == ADVISORY && !String::from_utf8_lossy(bytes).contains(id)) {
        text::note(&format!(
            "warning: this replaces the export of another finding in {}",
            text::quoted(folder)
        ));
    }
    for (name, _) in old {
        fs::remove_file(folder.join(name)).with_context(|| cannot_write(folder))?;
    }
    let seal = seal_of(&mut files);
    for (name, mut bytes) in files {
        let path = folder.join(&name);
        if name == ADVISORY {
            bytes.extend(seal.bytes());
        }
        fs::write(&path, bytes).with_context(|| cannot_write(&path))?;
        if [SCRIPT, SEND_SCRIPT, SHELL_TEST].contains(&name.as_str()) {
            fs::set_permissions(&path, fs::Permissions::from_mode(0o755))
                .with_context(|| cannot_write(&path))?;
        }
    }
    Ok(())
}

/// The files in a folder that have names which an export uses.
fn earlier_files(folder: &Path) -> std::io::Result<Vec<(String, Vec<u8>)>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        let names = [ADVISORY, STACK, INPUT, OTHER_INPUT, SCRIPT, C_TEST, RUST_TEST, SHELL_TEST, HEADER];
        let is_pythons = [PYTHON_TEST, PYTHON_HARNESS, PYTHON_PROVIDER, SEND_SCRIPT].contains(&name.as_str());
        if names.contains(&name.as_str()) || is_pythons || name.starts_with(EARLIER) {
            files.push((name.clone(), fs::read(folder.join(name))?));
        }
    }
    Ok(files)
}

fn seal_of(files: &mut [(String, Vec<u8>)]) -> String {
    files.sort();
    let hashes: String = files.iter().map(|(name, bytes)| name.clone() + &input_name(bytes)).collect();
    format!("{SEAL}{} -->\n", input_name(hashes.as_bytes()))
}

fn is_unedited(mut files: Vec<(String, Vec<u8>)>) -> bool {
    let Some((_, advisory)) = files.iter_mut().find(|(name, _)| name == ADVISORY) else { return false };
    let start = advisory.windows(SEAL.len()).rposition(|window| window == SEAL.as_bytes());
    let Some(seal) = start.map(|start| advisory.split_off(start)) else { return false };
    seal == seal_of(&mut files).as_bytes()
}
