//! A table as a spreadsheet saves it: with any usual separator, and perhaps a title above its header.

use csv::StringRecord;

/// The header and the rows below it.
pub struct Sheet {
    /// The columns' titles.
    pub header: StringRecord,
    /// The rows that are not blank.
    pub rows: Vec<StringRecord>,
    /// What parts the cells.
    pub separator: u8,
}

impl Sheet {
    /// The header is the first row that `is_header` accepts, under whichever separator gives one.
    pub fn find(text: &str, is_header: impl Fn(&StringRecord) -> bool) -> Result<Option<Self>, String> {
        for separator in [b',', b';', b'\t', b'|'] {
            let mut reader = csv::ReaderBuilder::new();
            let reader = reader.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All);
            let mut records = reader.from_reader(text.as_bytes()).into_records();
            let Some(header) = records.by_ref().flatten().find(&is_header) else { continue };
            let mut rows: Vec<_> = records.collect::<Result<_, _>>().map_err(|error| error.to_string())?;
            rows.retain(|row| row.iter().any(|cell| !cell.is_empty()));
            let titled = header.iter().collect::<Vec<_>>().iter().rposition(|title| !title.is_empty());
            let is_ragged = |row: &&StringRecord| {
                Some(row.len()) <= titled || row.iter().skip(header.len()).any(|cell| !cell.is_empty())
            };
            if let Some(row) = rows.iter().find(is_ragged) {
                let (line, cells) = (Self::line(row), row.len());
                return Err(format!("line {line} has {cells} cells, and the header has {}", header.len()));
            }
            return Ok(Some(Self { header, rows, separator }));
        }
        Ok(None)
    }

    /// The line of the file on which a row starts.
    pub fn line(row: &StringRecord) -> u64 {
        row.position().map_or(0, csv::Position::line)
    }
}
