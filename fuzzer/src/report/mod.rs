//! Reports of a campaign: HTML pages for people, and SARIF for code scanning.

mod cover_folder;
mod cover_index;
mod cover_source;
mod html;
mod links;
mod page;
mod plot;
mod sarif;

pub use cover_folder::PagesFolder;
pub use html::{CoveragePart, html};
pub use sarif::sarif;
