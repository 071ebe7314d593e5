//! The stage for large inputs, such as images, fonts and documents.

mod parent;
mod stage;

pub use stage::LargeInputs;
