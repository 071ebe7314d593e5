//! A campaign as a page for people, and as SARIF for code scanning.

mod html;
mod plot;
mod sarif;

pub use html::html;
pub use sarif::sarif;
