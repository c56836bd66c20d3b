//! From a file to text.

use std::io::Read;
use std::path::Path;

/// The text of a file of at most `megabytes`, with `\n` for every kind of line ending.
/// It is UTF-8, unless a byte-order mark says UTF-16.
pub fn read_text(path: &Path, megabytes: u64) -> Result<String, String> {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    if let Some(kind @ ("ods" | "parquet" | "pdf" | "xls" | "xlsx")) = extension.to_str() {
        return Err(format!("a .{kind} file cannot be read; save it as CSV"));
    }
    let (most, too_large) = (megabytes << 20, || format!("it may have at most {megabytes} MB"));
    let file = std::fs::File::open(path).map_err(|error| error.to_string())?;
    match file.metadata().map_err(|error| error.to_string())? {
        metadata if metadata.is_dir() => return Err("it is a folder, and must be a file".into()),
        metadata if metadata.len() > most => return Err(too_large()),
        _ => {}
    }
    // A pipe does not tell its size.
    let mut bytes = Vec::new();
    match file.take(most + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())? as u64 {
        size if size > most => Err(too_large()),
        _ => decode(&bytes),
    }
}

fn decode(bytes: &[u8]) -> Result<String, String> {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    let text = if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into_owned() };
    match text.find('\0').or_else(|| text.find(char::REPLACEMENT_CHARACTER).filter(|_| is_damaged)) {
        Some(offset) => {
            let line = 1 + text[..offset].matches('\n').count();
            Err(format!("line {line} is not UTF-8 text; save the file as UTF-8, or from a spreadsheet as CSV UTF-8"))
        }
        None => Ok(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_and_line_endings_make_no_difference_and_no_encoding_is_guessed() {
        let utf_16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
        for bytes in ["\u{feff}a\r\ncafé\r\n".into(), "a\rcafé\r".into(), utf_16("\u{feff}a\r\ncafé\r\n")] {
            assert_eq!(decode(&bytes).unwrap(), "a\ncafé\n");
        }
        assert!(decode(b"a\r\ncaf\xe9").unwrap_err().starts_with("line 2 is not UTF-8"));
        assert!(decode(&utf_16("ab")).unwrap_err().starts_with("line 1 is not UTF-8"));
    }
}
