//! Reports of a campaign: an HTML page for people, and SARIF for code scanning.

mod html;
mod plot;
mod sarif;

pub use html::html;
pub use sarif::sarif;
