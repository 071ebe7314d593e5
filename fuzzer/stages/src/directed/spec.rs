//! What a user asks to aim at.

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

/// All the aims that the user names.
#[derive(Default)]
pub struct AimSpecs {
    /// Those from the command line. Each has to be found in the target.
    pub typed: Vec<AimSpec>,
    /// Those from stack traces and SARIF, which also name code that is not in the target.
    pub from_files: Vec<AimSpec>,
}

impl AimSpecs {
    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.typed.is_empty() && self.from_files.is_empty()
    }
}
