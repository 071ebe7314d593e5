//! What a user asks to aim at.

use rustc_hash::FxHashSet;
use std::sync::Arc;

/// One aim, as the user names it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum AimSpec {
    /// The end of a file's path, and a line in that file.
    Line(String, u32),
    /// The name of a function, any line of which will do.
    Function(String),
}

impl std::fmt::Display for AimSpec {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            AimSpec::Line(file, line) => write!(f, "{file}:{line}"),
            AimSpec::Function(name) => f.write_str(name),
        }
    }
}

/// The lines that one frame of a stack trace, or one result of SARIF, names. Each that has code is an aim.
#[derive(Clone, Debug, PartialEq)]
pub struct Region {
    /// The path, which may be that of another machine.
    pub file: Arc<str>,
    /// The first line.
    pub first: u32,
    /// The last line, which is not before the first.
    pub last: u32,
}

impl std::fmt::Display for Region {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}:{}", self.file, self.first)?;
        if self.last == self.first { Ok(()) } else { write!(f, "-{}", self.last) }
    }
}

/// A list of regions in the making, in which those of one file share its path.
#[derive(Default)]
pub struct Regions {
    list: Vec<Region>,
    files: FxHashSet<Arc<str>>,
}

impl Regions {
    /// The one copy of a path.
    pub fn file(&mut self, path: &str) -> Arc<str> {
        self.files.get(path).cloned().unwrap_or_else(|| {
            let file = Arc::<str>::from(path);
            self.files.insert(file.clone());
            file
        })
    }

    /// Adds a region.
    pub fn push(&mut self, region: Region) {
        self.list.push(region);
    }

    /// The regions, in the order in which they were added.
    pub fn into_list(self) -> Vec<Region> {
        self.list
    }
}

/// All the aims that the user names.
#[derive(Default)]
pub struct AimSpecs {
    /// Those from the command line. Each has to be found in the target.
    pub typed: Vec<AimSpec>,
    /// Those from stack traces and SARIF, which also name code that is not in the target.
    pub from_files: Vec<Region>,
}

impl AimSpecs {
    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.typed.is_empty() && self.from_files.is_empty()
    }
}
