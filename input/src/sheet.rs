//! A table as a spreadsheet saves it: with any usual separator, and perhaps a title above its header.

use csv::StringRecord;

/// Further down, a row that looks like a header is a text that happens to hold a column's title.
const MAX_TITLE_ROWS: usize = 50;

/// The header and the rows below it, with no space around any cell.
pub struct Sheet {
    /// The columns' titles.
    pub header: StringRecord,
    /// The rows, but for blank ones and the header's repeats in files that were joined end to end.
    pub rows: Vec<StringRecord>,
    /// What parts the cells.
    pub separator: u8,
}

impl Sheet {
    /// The header is the first row that `is_header` accepts under any separator, and must be near the top.
    pub fn find(text: &str, is_header: impl Fn(&StringRecord) -> bool) -> Result<Option<Self>, String> {
        let start = |separator| {
            let mut reader = csv::ReaderBuilder::new();
            let reader = reader.delimiter(separator).has_headers(false).flexible(true);
            let mut records = reader.from_reader(text.as_bytes()).into_records();
            let header = records.by_ref().take(1 + MAX_TITLE_ROWS).flatten().map(trimmed).find(&is_header)?;
            Some((records, header, separator))
        };
        let starts = [b',', b';', b'\t', b'|'].into_iter().filter_map(start);
        let first = starts.min_by_key(|(records, ..)| records.reader().position().byte());
        let Some((mut records, header, separator)) = first else { return Ok(None) };
        let titled = header.iter().collect::<Vec<_>>().iter().rposition(|title| !title.is_empty());
        let mut rows = Vec::new();
        while let Some(row) = records.next() {
            let mut row = row.map_err(|error| error.to_string())?;
            let mut position = row.position().cloned().unwrap_or_else(csv::Position::new);
            let written = &text[position.byte() as usize..records.reader().position().byte() as usize];
            // The reader counts a row from the blank lines above it.
            let blank = written.chars().take_while(|c| "\r\n".contains(*c)).filter(|c| *c == '\n').count();
            let (line, cells) = (position.line() + blank as u64, row.len());
            row.set_position(Some(position.set_line(line).clone()));
            if has_open_quote(&row, written) {
                return Err(format!("line {line} has a quotation mark that opens a cell, and none that closes it"));
            }
            let row = trimmed(row);
            let is_repeat = cells == header.len() && row.iter().zip(&header).all(|(a, b)| a.eq_ignore_ascii_case(b));
            if is_repeat || row.iter().all(str::is_empty) {
                continue;
            }
            if Some(cells) <= titled || row.iter().skip(header.len()).any(|cell| !cell.is_empty()) {
                return Err(format!("line {line} has {cells} cells, and the header has {}", header.len()));
            }
            rows.push(row);
        }
        Ok(Some(Self { header, rows, separator }))
    }

    /// The line of the file on which a row starts.
    pub fn line(row: &StringRecord) -> u64 {
        row.position().map_or(0, csv::Position::line)
    }
}

fn trimmed(mut row: StringRecord) -> StringRecord {
    row.trim();
    row
}

/// The CSV reader lets such a cell swallow the rows below it. A proper cell of several lines was `written` in quotes.
fn has_open_quote(row: &StringRecord, written: &str) -> bool {
    let is_quoted = |cell: &str| written.contains(&format!("\"{}\"", cell.replace('"', "\"\"")));
    row.iter().any(|cell| cell.contains('\n') && !is_quoted(cell) && !is_quoted(cell.trim_end_matches(' ')))
}
