//! Writes coverage as a tracefile of lcov. Each count is a number of inputs.

use super::coverage::Coverage;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::path::Path;

/// The tracefile, and the source files that it leaves out.
pub fn lcov(coverage: &Coverage) -> (String, Vec<&str>) {
    let program = &coverage.program;
    let mut lines = vec![BTreeMap::new(); program.files.len()];
    for (line, status) in program.lines.iter().zip(&coverage.lines) {
        lines[line.file].insert(line.number, status.inputs());
    }
    let mut functions = vec![Vec::new(); program.files.len()];
    for (function, status) in program.functions.iter().zip(&coverage.functions) {
        functions[function.file].push((
            program.lines[function.body_line].number,
            &function.name,
            status.inputs(),
        ));
    }
    // genhtml stops at a file that it cannot read, such as a grammar that `#line` names. If all are missing, the
    // tracefile is probably meant for another machine.
    let has_sources = program.files.iter().any(|file| Path::new(file).is_file());
    let (mut text, mut left_out) = (String::new(), Vec::new());
    for (file, id) in BTreeMap::from_iter(program.files.iter().zip(0..)) {
        if file.contains(['\n', '\r']) || (has_sources && !Path::new(file).is_file()) {
            left_out.push(file.as_str());
        } else {
            functions[id].sort();
            text += &format!(
                "TN:\nSF:{file}\n{}{}end_of_record\n",
                of_functions(&functions[id]),
                of_lines(&lines[id])
            );
        }
    }
    (text, left_out)
}

/// The records of a file's functions, each of which has its line, its name and its count.
fn of_functions(functions: &[(u32, &String, u32)]) -> String {
    let mut uses = FxHashMap::<_, usize>::default();
    functions.iter().for_each(|(_, name, _)| *uses.entry(name).or_default() += 1);
    let (mut places, mut counts) = (String::new(), String::new());
    for (line, name, inputs) in functions {
        // A name ends at a comma, and overloads need names of their own.
        let suffix = if uses[name] > 1 { format!(":{line}") } else { String::new() };
        let name = name.replace([',', '\n', '\r'], ";") + &suffix;
        places += &format!("FN:{line},{name}\n");
        counts += &format!("FNDA:{inputs},{name}\n");
    }
    let reached = functions.iter().filter(|(_, _, inputs)| *inputs > 0).count();
    format!("{places}{counts}FNF:{}\nFNH:{reached}\n", functions.len())
}

fn of_lines(lines: &BTreeMap<u32, u32>) -> String {
    let counts: String = lines.iter().map(|(line, inputs)| format!("DA:{line},{inputs}\n")).collect();
    let reached = lines.values().filter(|&&inputs| inputs > 0).count();
    format!("{counts}LF:{}\nLH:{reached}\n", lines.len())
}
