//! Whole objects under names, in a folder or a bucket.

use super::s3;
use crate::interrupt::{IS_INTERRUPTED, STOP};
use anyhow::{Context, Result, bail, ensure};
use object_store::local::LocalFileSystem;
use object_store::{ObjectStore, ObjectStoreExt, path::Path as Key};
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// AFL++ and libFuzzer pass over a hidden folder.
pub const ROOT: &str = ".wayfuzz";
const LARGEST_OBJECT: u64 = 256 << 20;
/// After a signal, so that the process can be gone in five seconds.
const LAST_CHANCE: Duration = Duration::from_millis(2500);
/// After a search has ended in another way.
const LAST_ROUND: Duration = Duration::from_secs(15);

/// The store is not there just now.
#[derive(Debug)]
pub struct Away(&'static str);

impl std::fmt::Display for Away {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.0)
    }
}

pub struct Store {
    /// As the user wrote it.
    pub name: PathBuf,
    pub folder: Option<PathBuf>,
    pub requests: Cell<u64>,
    objects: Arc<dyn ObjectStore>,
    root: Key,
    /// Dropping it would wait for a file system that hangs.
    runtime: ManuallyDrop<tokio::runtime::Runtime>,
    pub deadline: Cell<Option<Instant>>,
}

impl Store {
    pub fn is_at(place: &Path) -> bool {
        place.to_string_lossy().contains("://") || place.join(ROOT).is_dir()
    }

    pub fn open(place: &Path) -> Result<Store> {
        let text = place.to_string_lossy();
        let Some((scheme, rest)) = text.split_once("://") else {
            let folder = std::fs::create_dir_all(place).and_then(|()| place.canonicalize());
            let folder = folder.with_context(|| {
                format!("cannot make the folder {place:?} to sync in; give a place that you can write")
            })?;
            let objects = Arc::new(LocalFileSystem::new_with_prefix(&folder)?);
            return Ok(Store { folder: Some(folder), ..Store::new(place, objects, Key::default())? });
        };
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let is_name = !bucket.is_empty()
            && bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
        // What was typed is not repeated, since it may hold a password.
        ensure!(
            scheme.eq_ignore_ascii_case("s3") && is_name && !rest.contains(['@', '?']),
            "a store is a folder or s3://BUCKET/PREFIX: put the server in AWS_ENDPOINT_URL, and the credentials \
            in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        );
        Store::new(place, s3::open(bucket)?.into(), Key::from(prefix))
    }

    pub(super) fn new(name: &Path, objects: Arc<dyn ObjectStore>, prefix: Key) -> Result<Store> {
        Ok(Store {
            name: name.into(),
            folder: None,
            requests: Cell::new(0),
            objects,
            root: prefix.join(ROOT),
            runtime: ManuallyDrop::new(tokio::runtime::Builder::new_current_thread().enable_all().build()?),
            deadline: Cell::new(None),
        })
    }

    fn key(&self, name: &str) -> Key {
        self.root.parts().chain(Key::from(name).parts()).collect()
    }

    fn request<T>(&self, request: impl Future<Output = object_store::Result<T>>) -> Result<T> {
        // Writing would make it anew, in place of the one that is to come back.
        ensure!(self.folder.as_ref().is_none_or(|folder| folder.is_dir()), Away("the folder is gone"));
        self.requests.update(|requests| requests + 1);
        self.runtime.block_on(async {
            let mut request = std::pin::pin!(request);
            loop {
                for (flag, left) in [(&IS_INTERRUPTED, LAST_CHANCE), (&STOP, LAST_ROUND)] {
                    let due = flag.load(Relaxed).then(|| Instant::now() + left);
                    self.deadline.update(|deadline| deadline.into_iter().chain(due).min());
                }
                if self.deadline.get().is_some_and(|deadline| Instant::now() > deadline) {
                    bail!(Away("it did not answer in time"));
                }
                if let Ok(answer) = tokio::time::timeout(Duration::from_millis(100), &mut request).await {
                    return Ok(answer?);
                }
            }
        })
    }

    pub fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        self.request(self.objects.put(&self.key(name), bytes.into())).map(drop)
    }

    /// `None` if it is absent. One that is too large to be ours is empty.
    pub fn get(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.request(async {
            match self.objects.get(&self.key(name)).await {
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                Ok(object) if object.meta.size > LARGEST_OBJECT => Ok(Some(Vec::new())),
                object => Ok(Some(object?.bytes().await?.into())),
            }
        })
    }

    pub fn delete(&self, name: &str) -> Result<()> {
        self.request(self.objects.delete(&self.key(name)))
    }

    pub fn list(&self, folder: &str) -> Result<Vec<String>> {
        let listing = self.request(self.objects.list_with_delimiter(Some(&self.key(folder))))?;
        Ok(listing
            .objects
            .iter()
            .filter_map(|object| object.location.filename().map(str::to_owned))
            .collect())
    }
}

/// One line, fit for a log.
pub fn reason(error: &anyhow::Error) -> String {
    let reason = s3::without_secrets(error.root_cause().to_string());
    let element = |name: &str| Some(reason.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    match element("Code").zip(element("Message")) {
        Some((code, message)) => format!("{code}: {message:.300}"),
        None => format!("{:.300}", reason.replace('\n', " ")),
    }
}
