//! Writes the coverage pages into a folder, in the place of any earlier ones.

use super::cover_index::index;
use super::cover_source::SourcePages;
use super::links::{INDEX, INPUTS, Links, SOURCES, input_copy};
use super::page::program_name;
use crate::cover::{Analysis, Summary};
use anyhow::{Context, Result, ensure};
use std::fs;
use std::path::{Path, PathBuf};
use wayfuzz_core::keys::Keys;
use wayfuzz_exec::Target;

/// The empty file by which a folder is known to have our pages.
const MARK: &str = ".wayfuzz-cover";

/// A folder that has no pages but ours.
pub struct PagesFolder(PathBuf);

impl PagesFolder {
    pub fn check(folder: &Path) -> Result<PagesFolder> {
        ensure!(!folder.is_file(), "{folder:?} is a file: the pages need a folder, so give another name");
        let taken =
            [INDEX, SOURCES, INPUTS].into_iter().find(|name| folder.join(name).symlink_metadata().is_ok());
        if let (Some(name), false) = (taken, folder.join(MARK).exists()) {
            anyhow::bail!(
                "{folder:?} has {name:?} already, which is left as it is: give the pages a folder of their own"
            );
        }
        Ok(PagesFolder(folder.to_owned()))
    }

    /// The files and folders that writing the pages replaces.
    pub fn parts(&self) -> [PathBuf; 3] {
        [INDEX, SOURCES, INPUTS].map(|name| self.0.join(name))
    }

    /// Writes the pages, and copies of the inputs that they link to. Returns the path of the first page.
    pub fn write(
        &self,
        analysis: &Analysis,
        summary: &Summary,
        target: &Target,
        keys: &Keys,
    ) -> Result<PathBuf> {
        let PagesFolder(folder) = self;
        let write = || {
            fs::create_dir_all(folder)?;
            fs::write(folder.join(MARK), "")?;
            for inner in [SOURCES, INPUTS].map(|name| folder.join(name)) {
                if inner.exists() {
                    fs::remove_dir_all(&inner)?;
                }
                fs::create_dir(inner)?;
            }
            let mut pages = SourcePages::new(Links { analysis, root: "../" }, keys);
            for (path, page) in summary.files.iter().flat_map(|file| pages.render(file)) {
                fs::write(folder.join(path), page)?;
            }
            for input in pages.linked_inputs {
                if let Some(bytes) = analysis.inputs[input].read() {
                    fs::write(folder.join(input_copy(input)), bytes)?;
                }
            }
            fs::write(
                folder.join(INDEX),
                index(summary, &program_name(target), &Links { analysis, root: "" }),
            )
        };
        write().with_context(|| {
            format!("cannot write the pages in {folder:?}; make room, or give another folder")
        })?;
        Ok(folder.join(INDEX))
    }
}
