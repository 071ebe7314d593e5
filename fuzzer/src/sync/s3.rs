//! A bucket, as the usual variables describe it.

use anyhow::Result;
use object_store::ObjectStore;

pub const SECRET_VARIABLES: [&str; 3] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];

/// A server's complaint may quote the request.
pub fn without_secrets(text: String) -> String {
    let secrets = SECRET_VARIABLES.iter().flat_map(std::env::var).filter(|secret| !secret.is_empty());
    secrets.fold(text, |text, secret| text.replace(&secret, "***"))
}

#[cfg(feature = "s3")]
pub fn open(bucket: &str) -> Result<Box<dyn ObjectStore>> {
    use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
    use object_store::{ClientConfigKey, RetryConfig};

    let builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
    let sources: [&[Key]; _] = [
        &[Key::AccessKeyId, Key::SecretAccessKey],
        &[Key::WebIdentityTokenFile, Key::RoleArn],
        &[Key::ContainerCredentialsRelativeUri],
        &[Key::ContainerCredentialsFullUri, Key::ContainerAuthorizationTokenFile],
        &[Key::MetadataEndpoint],
    ];
    anyhow::ensure!(
        sources.iter().any(|keys| keys.iter().all(|key| builder.get_config_value(key).is_some())),
        "there are no credentials for the bucket {bucket:?}: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, \
        or AWS_METADATA_ENDPOINT for an instance's role"
    );
    // The client panics at what cannot go in a header.
    for name in SECRET_VARIABLES.into_iter().chain(["AWS_REGION", "AWS_DEFAULT_REGION"]) {
        let is_plain = std::env::var(name).unwrap_or_default().bytes().all(|byte| byte.is_ascii_graphic());
        anyhow::ensure!(is_plain, "{name} has a space or a line end in it: set it again without");
    }
    for name in ["AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"] {
        let is_plain =
            |url: reqwest::Url| url.scheme().starts_with("http") && url.authority().find('@').is_none();
        anyhow::ensure!(
            std::env::var(name).ok().is_none_or(|url| url.trim() == url && url.parse().is_ok_and(is_plain)),
            "{name} is no plain URL: give one such as https://host:9000, with no user or password"
        );
    }
    #[allow(deprecated, reason = "it lacks only the post-quantum key exchange")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // An endpoint is plain HTTP only where the user wrote so. The next round is the retry.
    let builder = builder
        .with_allow_http(true)
        .with_config(Key::Client(ClientConfigKey::ConnectTimeout), "3s")
        .with_retry(RetryConfig { max_retries: 1, ..RetryConfig::default() })
        .with_disable_bulk_delete(true);
    Ok(Box::new(builder.build()?))
}

#[cfg(not(feature = "s3"))]
pub fn open(_: &str) -> Result<Box<dyn ObjectStore>> {
    anyhow::bail!("this wayfuzz was built without S3: install it again with its default features")
}

/// Whether the server is out of reach or out of order, rather than refusing us.
pub fn may_pass(error: &anyhow::Error) -> bool {
    #[cfg(feature = "s3")]
    if error.chain().any(|cause| cause.is::<object_store::client::HttpError>()) {
        return true;
    }
    // The crate keeps the type that has the status to itself.
    error.is::<super::store::Away>() || format!("{error:#}").contains("status code: 5")
}
