//! The rules of docs/architecture.md that the compiler does not enforce.

use crate::lab::repository;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

const CRATES: [&str; 9] = [
    "fuzzer",
    "fuzzer/core",
    "fuzzer/engine",
    "fuzzer/exec",
    "fuzzer/stages",
    "llvm-passes",
    "llvm-passes/wrapper",
    "runtime",
    "runtime/protocol",
];

/// The names from a crate's root down to a module or an item.
type ItemPath = Vec<String>;
/// The code of each module of a crate, without its comments and its tests.
type Modules = BTreeMap<ItemPath, String>;

fn modules_of(folder: &str) -> Modules {
    let mut modules = Modules::new();
    read_modules(&repository().join(folder).join("src"), &[], &mut modules);
    modules
}

fn read_modules(folder: &Path, parent: &[String], modules: &mut Modules) {
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let module =
            if name == "lib" || name == "mod" { parent.to_vec() } else { [parent, &[name]].concat() };
        if path.is_dir() && !path.ends_with("tests") && !path.ends_with("bin") {
            read_modules(&path, &module, modules);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = std::fs::read_to_string(path).unwrap();
            let lines = text.lines().take_while(|line| !line.ends_with("mod tests {"));
            modules.insert(module, lines.filter(|line| !line.trim_start().starts_with("//")).collect());
        }
    }
}

/// Reads one path from the start of the code. Each branch of `a::{b, c}` is a path of its own.
fn read_path(code: &mut &str, mut path: ItemPath, found: &mut Vec<ItemPath>) {
    loop {
        if let Some(inner) = code.strip_prefix('{') {
            *code = inner;
            while !code.trim_start().starts_with('}') {
                *code = code.trim_start();
                read_path(code, path.clone(), found);
                *code = code[code.find([',', '}']).unwrap()..].trim_start_matches(',');
            }
            *code = &code.trim_start()[1..];
            return;
        }
        let end = code.find(|letter: char| !letter.is_alphanumeric() && letter != '_').unwrap_or(code.len());
        path.push(code[..end].to_owned());
        *code = &code[end..];
        match code.strip_prefix("::") {
            Some(rest) => *code = rest,
            None => return found.push(path),
        }
    }
}

/// The paths in a module's code that lead into its own crate, from the crate's root.
fn paths_in(module: &ItemPath, modules: &Modules) -> Vec<ItemPath> {
    let mut code = modules[module].as_str();
    let mut found = Vec::new();
    while let Some(start) = code.find(char::is_alphabetic) {
        code = &code[start..];
        read_path(&mut code, Vec::new(), &mut found);
    }
    let from_root = |path: ItemPath| {
        let ups = path.iter().take_while(|name| *name == "super").count();
        match path[0].as_str() {
            _ if path.len() == 1 => None,
            "crate" => Some(path[1..].to_vec()),
            "super" => Some([&module[..module.len().saturating_sub(ups)], &path[ups..]].concat()),
            _ if modules.contains_key(&[module, &path[..1]].concat()) => Some([module, &path[..]].concat()),
            _ => None,
        }
    };
    found.into_iter().filter_map(from_root).collect()
}

/// The module that defines an item, behind any that only passes it on from a child.
fn home_of(item: &[String], modules: &Modules) -> ItemPath {
    let depth = (0..=item.len()).rev().find(|&depth| modules.contains_key(&item[..depth])).unwrap();
    let module = item[..depth].to_vec();
    let is_passed_on = |path: &ItemPath| {
        path.len() > depth + 1 && path.starts_with(&module) && path.last() == item.get(depth)
    };
    paths_in(&module, modules)
        .into_iter()
        .find(is_passed_on)
        .map_or(module.clone(), |path| home_of(&path, modules))
}

/// The imports that lie on a cycle or between two. One between two folders counts as one between those folders.
fn cyclic_imports(modules: &Modules) -> BTreeSet<(String, String)> {
    let mut imports = BTreeSet::new();
    for module in modules.keys() {
        for home in paths_in(module, modules).iter().map(|item| home_of(item, modules)) {
            let shared = module.iter().zip(&home).take_while(|(a, b)| a == b).count();
            let name = |path: &[String]| path[..path.len().min(shared + 1)].join("::");
            if home != *module {
                imports.insert((name(module), name(&home)));
            }
        }
    }
    loop {
        let before = imports.clone();
        imports.retain(|(from, to)| {
            before.iter().any(|(next, _)| next == to) && before.iter().any(|(_, last)| last == from)
        });
        if imports == before {
            return imports;
        }
    }
}

#[test]
fn no_modules_import_each_other_in_a_cycle() {
    let cycles = CRATES.map(|folder| (folder, cyclic_imports(&modules_of(folder))));
    assert!(cycles.iter().all(|(_, imports)| imports.is_empty()), "{cycles:?}");
}

#[test]
fn a_cycle_is_seen_through_braces_and_re_exports() {
    let with = |inner: &str| {
        let files =
            [("", ""), ("a", "use crate::{b::{Item, other}};"), ("b", "pub use c::Item;"), ("b::c", inner)];
        let path = |name: &str| name.split("::").filter(|part| !part.is_empty()).map(str::to_owned).collect();
        cyclic_imports(&files.map(|(name, code)| (path(name), code.to_owned())).into()).len()
    };
    assert_eq!([with("fn f() { super::super::a::g() }"), with("fn f() {}")], [2, 0]);
}

#[test]
fn each_crate_keeps_to_its_job() {
    let forbidden: [(&str, &[&str]); _] = [
        ("fuzzer/core", &["std::fs", "std::io", "std::process", "println!", "wayfuzz_domains"]),
        ("fuzzer/exec", &["corpus", "set_aggregate"]),
        ("fuzzer/engine", &["std::fs", "serde_json", "libFuzzer", "println!", "wayfuzz_domains"]),
        ("fuzzer/stages", &["Executor", "executor(", "executor_with(", "replayer(", "wayfuzz_domains"]),
    ];
    for (folder, words) in forbidden {
        for (module, code) in modules_of(folder) {
            assert_eq!(words.iter().find(|word| code.contains(**word)), None, "in {folder}, {module:?}");
        }
    }
}
