//! The one way in for the files that people write, however an editor or a spreadsheet saved them.
//!
//! An error gives the place and the cause. The caller adds the file's name.

pub mod records;
mod sheet;
mod text;

pub use sheet::Sheet;
pub use text::read_text;
