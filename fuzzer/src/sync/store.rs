//! The store that nodes share: whole objects under names, in a folder or an S3 bucket.

use super::backend::{Backend, DeadlineCheck, ROOT, Unreachable};
use super::folder::Folder;
use super::s3;
use anyhow::{Context, Result, ensure};
use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use wayfuzz_exec::{Stop, is_interrupted};

/// The time that is left for requests after a signal, so that the process can exit in five seconds.
const TIME_AFTER_SIGNAL: Duration = Duration::from_millis(2500);
/// The time that is left for requests after a search has ended in any other way.
const TIME_AFTER_STOP: Duration = Duration::from_secs(15);
/// The most characters of an error message that are logged.
const MAX_REASON_CHARS: usize = 300;
/// A connection to a store. Requests block until they are answered, or until the deadline passes.
pub struct Store {
    /// The store's path or URL, as the user wrote it.
    pub name: PathBuf,
    /// The absolute path of the store, if it is a folder.
    pub folder: Option<PathBuf>,
    /// The number of requests that have been made.
    pub requests: Cell<u64>,
    /// The time after which requests fail with [`Unreachable`]. A signal or the end of the search sets it too.
    pub deadline: Cell<Option<Instant>>,
    /// The flag that ends the search which it serves.
    pub stop: Stop,
    backend: Box<dyn Backend>,
}

impl Store {
    /// Returns whether `place` is a URL, or a folder that is already used as a store.
    pub fn is_at(place: &Path) -> bool {
        place.to_string_lossy().contains("://") || place.join(ROOT).is_dir()
    }

    /// Opens `s3://BUCKET/PREFIX`, or a folder, which is created if it is missing.
    pub fn open(place: &Path) -> Result<Store> {
        let text = place.to_string_lossy();
        let Some((scheme, rest)) = text.split_once("://") else {
            let folder = fs::create_dir_all(place).and_then(|()| place.canonicalize());
            let folder = folder.with_context(|| {
                format!("cannot make the folder {place:?} to sync in; give a place that you can write")
            })?;
            let backend = Box::new(Folder { root: folder.join(ROOT) });
            return Ok(Store { folder: Some(folder), ..Store::new(place, backend) });
        };
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let is_name = !bucket.is_empty()
            && bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
        // The message does not quote the URL, since that may hold a password.
        ensure!(
            scheme.eq_ignore_ascii_case("s3") && is_name && !rest.contains(['@', '?']),
            "a store is a folder or s3://BUCKET/PREFIX: put the server in AWS_ENDPOINT_URL, and the credentials \
            in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        );
        Ok(Store::new(place, s3::open(bucket, prefix)?))
    }

    pub(super) fn new(name: &Path, backend: Box<dyn Backend>) -> Store {
        Store {
            name: name.into(),
            folder: None,
            requests: Cell::new(0),
            deadline: Cell::new(None),
            stop: Stop::default(),
            backend,
        }
    }

    /// Writes an object, in place of any with the same name. Readers never see a part of it.
    pub fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        self.request(|check| self.backend.put(name, bytes, check))
    }

    /// Reads an object, or returns `None` if there is none. One that is too large to have been written
    /// by wayfuzz reads as empty.
    pub fn get(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.request(|check| self.backend.get(name, check))
    }

    /// Removes an object.
    pub fn delete(&self, name: &str) -> Result<()> {
        self.request(|check| self.backend.delete(name, check))
    }

    /// Returns the names, without the folder, of the objects that are directly in `folder`.
    pub fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.request(|check| self.backend.list(folder, check))
    }

    fn request<T>(&self, request: impl FnOnce(DeadlineCheck) -> Result<T>) -> Result<T> {
        // A missing folder may be a mount that comes back. A write would create a new one in its place.
        ensure!(self.folder.as_ref().is_none_or(|folder| folder.is_dir()), Unreachable("the folder is gone"));
        self.requests.update(|requests| requests + 1);
        self.check_deadline()?;
        request(&|| self.check_deadline())
    }

    /// Brings the deadline forward if the search is ending, and fails if it has passed.
    fn check_deadline(&self) -> Result<()> {
        let now = Instant::now();
        for (is_ending, time_left) in
            [(is_interrupted(), TIME_AFTER_SIGNAL), (self.stop.is_set(), TIME_AFTER_STOP)]
        {
            if is_ending && self.deadline.get().is_none_or(|deadline| now + time_left < deadline) {
                self.deadline.set(Some(now + time_left));
            }
        }
        ensure!(
            self.deadline.get().is_none_or(|deadline| now <= deadline),
            Unreachable("it did not answer in time")
        );
        Ok(())
    }
}

/// Returns the cause of a failed request as one short line without credentials, for a log.
pub fn reason(error: &anyhow::Error) -> String {
    let reason = s3::without_secrets(error.root_cause().to_string());
    // An S3 server describes an error in XML.
    let element = |name: &str| {
        let (_, rest) = reason.split_once(&format!("<{name}>"))?;
        rest.split_once('<').map(|(content, _)| content)
    };
    match element("Code").zip(element("Message")) {
        Some((code, message)) => format!("{code}: {message:.MAX_REASON_CHARS$}"),
        None => format!("{:.MAX_REASON_CHARS$}", reason.replace('\n', " ")),
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::sync::backend::{MAX_OBJECT_BYTES, RequestFailed};
    use std::collections::BTreeMap;
    use std::fs::File;
    use std::sync::{Arc, Mutex};

    /// A backend in memory. Its clones share their objects.
    #[derive(Clone, Default)]
    pub struct InMemory {
        objects: Arc<Mutex<BTreeMap<String, Vec<u8>>>>,
    }

    impl Backend for InMemory {
        fn put(&self, name: &str, bytes: Vec<u8>, _: DeadlineCheck) -> Result<()> {
            self.objects.lock().unwrap().insert(name.into(), bytes);
            Ok(())
        }

        fn get(&self, name: &str, _: DeadlineCheck) -> Result<Option<Vec<u8>>> {
            Ok(self.objects.lock().unwrap().get(name).cloned())
        }

        fn delete(&self, name: &str, _: DeadlineCheck) -> Result<()> {
            self.objects.lock().unwrap().remove(name);
            Ok(())
        }

        fn list(&self, folder: &str, _: DeadlineCheck) -> Result<Vec<String>> {
            let prefix = format!("{folder}/");
            let objects = self.objects.lock().unwrap();
            let names = objects.range(prefix.clone()..).map_while(|(name, _)| name.strip_prefix(&prefix));
            Ok(names.filter(|name| !name.contains('/')).map(str::to_owned).collect())
        }
    }

    fn folder_store() -> (tempfile::TempDir, Store) {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        (folder, store)
    }

    #[test]
    fn an_object_is_a_file_that_can_be_replaced_and_deleted() {
        let (folder, store) = folder_store();
        assert!(store.list("packs/a").unwrap().is_empty());
        store.put("packs/a/0", b"old".into()).unwrap();
        store.put("packs/a/0", b"new".into()).unwrap();
        assert_eq!(fs::read(folder.path().join(".wayfuzz/packs/a/0")).unwrap(), b"new");
        assert_eq!(store.get("packs/a/0").unwrap().unwrap(), b"new");
        assert_eq!(store.list("packs/a").unwrap(), ["0"]);
        store.delete("packs/a/0").unwrap();
        assert_eq!(store.get("packs/a/0").unwrap(), None);
    }

    #[test]
    fn partial_files_and_folders_are_not_objects() {
        let (folder, store) = folder_store();
        let heads = folder.path().join(".wayfuzz/heads");
        fs::create_dir_all(heads.join("folder")).unwrap();
        fs::write(heads.join("a.1#1"), "half").unwrap();
        store.put("heads/a.1", Vec::new()).unwrap();
        assert_eq!(store.list("heads").unwrap(), ["a.1"]);
        assert_eq!(store.get("heads/folder").unwrap(), None);
        assert_eq!(fs::read(heads.join("a.1#1")).unwrap(), b"half");
    }

    #[test]
    fn a_failed_write_leaves_no_partial_file() {
        let (folder, store) = folder_store();
        store.put("a/b", Vec::new()).unwrap();
        assert!(store.put("a", Vec::new()).unwrap_err().is::<RequestFailed>());
        assert_eq!(fs::read_dir(folder.path().join(ROOT)).unwrap().count(), 1);
    }

    #[test]
    fn no_name_leads_out_of_the_store() {
        let (folder, store) = folder_store();
        store.put("/.././a#1", Vec::new()).unwrap();
        assert!(folder.path().join(".wayfuzz/%2E%2E/%2E/a%231").is_file());
    }

    #[test]
    fn an_oversized_object_reads_as_empty() {
        let (folder, store) = folder_store();
        fs::create_dir(folder.path().join(ROOT)).unwrap();
        File::create(folder.path().join(".wayfuzz/a")).unwrap().set_len(MAX_OBJECT_BYTES + 1).unwrap();
        assert!(store.get("a").unwrap().unwrap().is_empty());
    }
}
