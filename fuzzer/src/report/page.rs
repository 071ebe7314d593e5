//! What all the pages share. None has a script or loads anything, and all text from the target or the user is escaped.

use crate::text;
use wayfuzz_exec::Target;

pub fn escaped(text: &str) -> String {
    html_escape::encode_quoted_attribute(&text::printable(text)).into_owned()
}

/// The name of the target's program, escaped.
pub fn program_name(target: &Target) -> String {
    escaped(&target.program().file_name().unwrap_or_default().to_string_lossy())
}

/// A whole page. `title` and `body` are markup.
pub fn document(title: &str, class: &str, body: &str) -> String {
    format!(
        r#"<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>wayfuzz: {title}</title><style>{}</style></head><body class="{class}">
{body}
</body></html>
"#,
        include_str!("page.css")
    )
}

/// A link to an address of our own making, which needs no escaping. `text` is markup.
pub fn link(address: &str, text: &str) -> String {
    format!("<a href=\"{address}\">{text}</a>")
}

/// A list of names and their values, which are markup.
pub fn definitions(details: impl IntoIterator<Item = (&'static str, String)>) -> String {
    let items: String =
        details.into_iter().map(|(name, value)| format!("<dt>{name}</dt><dd>{value}</dd>")).collect();
    format!("<dl>{items}</dl>")
}
