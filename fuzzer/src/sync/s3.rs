//! A store in an S3 bucket, which is configured by the usual `AWS_*` environment variables.
//!
//! This is the only asynchronous code in wayfuzz, and it is compiled only with the feature `s3`.

use super::backend::{Backend, Unreachable};
use anyhow::Result;
use wayfuzz_exec::SECRET_VARIABLES;

/// Masks the credentials in an error message, since a server may quote the request in its answer.
pub fn without_secrets(text: String) -> String {
    let secrets = SECRET_VARIABLES.iter().flat_map(std::env::var).filter(|secret| !secret.is_empty());
    secrets.fold(text, |text, secret| text.replace(&secret, "***"))
}

/// Checks the environment, and returns a client for the store at `prefix` in `bucket`.
#[cfg(feature = "s3")]
pub fn open(bucket: &str, prefix: &str) -> Result<Box<dyn Backend>> {
    Ok(Box::new(client::Bucket::open(bucket, prefix)?))
}

/// Fails, since this build has no S3 client.
#[cfg(not(feature = "s3"))]
pub fn open(_bucket: &str, _prefix: &str) -> Result<Box<dyn Backend>> {
    anyhow::bail!("this wayfuzz was built without S3: install it again with its default features")
}

/// Returns whether an error is likely to be temporary: the store is unreachable, busy or has an internal
/// error, and has not refused the request.
pub fn is_temporary(error: &anyhow::Error) -> bool {
    #[cfg(feature = "s3")]
    if error.chain().any(|cause| cause.is::<object_store::client::HttpError>()) {
        return true;
    }
    // object_store does not export the error type that holds the HTTP status.
    let message = format!("{error:#}");
    let status = message.split_once("status code: ").and_then(|(_, rest)| rest.get(..3)?.parse::<u16>().ok());
    // R2 and GCS answer 429 where Amazon answers 503. Amazon answers 400 to an upload that was too slow.
    let was_too_slow = status == Some(400) && message.contains("<Code>RequestTimeout</Code>");
    error.is::<Unreachable>() || matches!(status, Some(408 | 429 | 500..)) || was_too_slow
}

#[cfg(feature = "s3")]
mod client {
    use crate::sync::backend::{
        Backend, DeadlineCheck, MAX_OBJECT_BYTES, POLL_INTERVAL, ROOT, RequestFailed,
    };
    use anyhow::{Context, Result, ensure};
    use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as ConfigKey};
    use object_store::path::Path as Key;
    use object_store::{ClientConfigKey, ObjectStore, ObjectStoreExt, RetryConfig};
    use std::mem::ManuallyDrop;
    use wayfuzz_exec::SECRET_VARIABLES;

    /// The time that connecting to the server may take.
    const CONNECT_TIMEOUT: &str = "3s";
    /// The number of times that a failed request is repeated at once. The next round of sync tries again.
    const MAX_RETRIES: usize = 1;

    pub(super) struct Bucket {
        objects: Box<dyn ObjectStore>,
        root: Key,
        /// It is never dropped, since that would wait for a blocking call that hangs, such as a DNS look-up.
        runtime: ManuallyDrop<tokio::runtime::Runtime>,
    }

    impl Bucket {
        pub(super) fn open(bucket: &str, prefix: &str) -> Result<Bucket> {
            Ok(Bucket {
                objects: Box::new(configure(bucket)?.build()?),
                root: Key::from(prefix).join(ROOT),
                runtime: ManuallyDrop::new(
                    tokio::runtime::Builder::new_current_thread().enable_all().build()?,
                ),
            })
        }

        fn key(&self, name: &str) -> Key {
            self.root.parts().chain(Key::from(name).parts()).collect()
        }

        /// Waits for the answer to `request`, and cancels it if the deadline passes.
        fn run<T>(
            &self,
            check: DeadlineCheck,
            request: impl Future<Output = object_store::Result<T>>,
        ) -> Result<T> {
            self.runtime.block_on(async {
                let mut request = std::pin::pin!(request);
                loop {
                    match tokio::time::timeout(POLL_INTERVAL, &mut request).await {
                        Ok(answer) => return answer.context(RequestFailed),
                        Err(_) => check()?,
                    }
                }
            })
        }
    }

    impl Backend for Bucket {
        fn put(&self, name: &str, bytes: Vec<u8>, check: DeadlineCheck) -> Result<()> {
            self.run(check, self.objects.put(&self.key(name), bytes.into())).map(drop)
        }

        fn get(&self, name: &str, check: DeadlineCheck) -> Result<Option<Vec<u8>>> {
            self.run(check, async {
                match self.objects.get(&self.key(name)).await {
                    Err(object_store::Error::NotFound { .. }) => Ok(None),
                    Ok(object) if object.meta.size > MAX_OBJECT_BYTES => Ok(Some(Vec::new())),
                    object => Ok(Some(object?.bytes().await?.into())),
                }
            })
        }

        fn delete(&self, name: &str, check: DeadlineCheck) -> Result<()> {
            self.run(check, self.objects.delete(&self.key(name)))
        }

        fn list(&self, folder: &str, check: DeadlineCheck) -> Result<Vec<String>> {
            let listing = self.run(check, self.objects.list_with_delimiter(Some(&self.key(folder))))?;
            Ok(listing
                .objects
                .iter()
                .filter_map(|object| object.location.filename().map(str::to_owned))
                .collect())
        }
    }

    /// Reads the client's settings from the environment, and refuses those that cannot work.
    fn configure(bucket: &str) -> Result<AmazonS3Builder> {
        let builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
        let credential_sources: [&[ConfigKey]; _] = [
            &[ConfigKey::AccessKeyId, ConfigKey::SecretAccessKey],
            &[ConfigKey::WebIdentityTokenFile, ConfigKey::RoleArn],
            &[ConfigKey::ContainerCredentialsRelativeUri],
            &[ConfigKey::ContainerCredentialsFullUri, ConfigKey::ContainerAuthorizationTokenFile],
            &[ConfigKey::MetadataEndpoint],
        ];
        ensure!(
            credential_sources
                .iter()
                .any(|keys| keys.iter().all(|key| builder.get_config_value(key).is_some())),
            "there are no credentials for the bucket {bucket:?}: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, \
        or AWS_METADATA_ENDPOINT for an instance's role"
        );
        // The client panics at a value that cannot go in an HTTP header.
        for name in SECRET_VARIABLES.into_iter().chain(["AWS_REGION", "AWS_DEFAULT_REGION"]) {
            let is_plain =
                std::env::var(name).unwrap_or_default().bytes().all(|byte| byte.is_ascii_graphic());
            ensure!(is_plain, "{name} has a space or a line end in it: set it again without");
        }
        for name in ["AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"] {
            let is_plain =
                |url: reqwest::Url| url.scheme().starts_with("http") && url.authority().find('@').is_none();
            ensure!(
                std::env::var(name)
                    .ok()
                    .is_none_or(|url| url.trim() == url && url.parse().is_ok_and(is_plain)),
                "{name} is no plain URL: give one such as https://host:9000, with no user or password"
            );
        }
        // An endpoint is plain HTTP only if the user's URL says so.
        Ok(builder
            .with_allow_http(true)
            .with_config(ConfigKey::Client(ClientConfigKey::ConnectTimeout), CONNECT_TIMEOUT)
            .with_retry(RetryConfig { max_retries: MAX_RETRIES, ..RetryConfig::default() })
            .with_disable_bulk_delete(true))
    }
}
