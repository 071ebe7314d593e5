//! The command line that clang would give the linker.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The linker's name and arguments.
pub struct LinkJob {
    words: Vec<OsString>,
}

impl LinkJob {
    pub fn new(words: Vec<OsString>) -> Self {
        LinkJob { words }
    }

    /// Returns the file that the link writes.
    pub fn output(&self) -> Option<&Path> {
        self.value_after("-o")
    }

    fn value_after(&self, option: &str) -> Option<&Path> {
        self.words.windows(2).rfind(|pair| pair[0] == option).map(|pair| Path::new(&pair[1]))
    }

    /// Lists the shared libraries that are named by their paths or with `-l`.
    pub fn shared_libraries(&self) -> Vec<PathBuf> {
        let folders = self.values("-L");
        let find = |name: &OsStr| {
            let file = match name.as_bytes().strip_prefix(b":") {
                Some(file) => file.to_vec(),
                None => [b"lib", name.as_bytes(), b".so"].concat(),
            };
            let mut paths = folders.iter().map(|folder| Path::new(folder).join(OsStr::from_bytes(&file)));
            paths.find(|path| path.is_file())
        };
        let found = self.values("-l").into_iter().filter_map(find);
        let is_shared = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            name.ends_with(".so") || name.contains(".so.")
        };
        let paths = self.words.iter().map(PathBuf::from).chain(found);
        // Before glibc 2.32 the loader exports a `malloc`, which only it uses.
        let others = [self.output(), self.value_after("-dynamic-linker")];
        paths.filter(|path| is_shared(path) && !others.contains(&Some(path))).collect()
    }

    /// Lists the values of an option, each of which is joined to it or is the next word.
    fn values(&self, option: &str) -> Vec<&OsStr> {
        let mut values = Vec::new();
        let mut words = self.words.iter();
        while let Some(word) = words.next() {
            match word.as_bytes().strip_prefix(option.as_bytes()) {
                Some(b"") => values.extend(words.next().map(OsString::as_os_str)),
                Some(value) => values.push(OsStr::from_bytes(value)),
                None => {}
            }
        }
        values
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_loader_and_the_output_are_not_among_the_libraries() {
        let words = "ld -dynamic-linker /lib/ld.so.2 -o out.so a.o libheap.so.1".split(' ');
        let job = LinkJob::new(words.map(OsString::from).collect());
        assert_eq!(job.shared_libraries(), [Path::new("libheap.so.1")]);
    }
}
