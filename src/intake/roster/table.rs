//! A CSV file as spreadsheets save it.

use std::path::Path;

use anyhow::{Result, bail};

use crate::util::files;
use crate::util::invalid::Invalid;

const DELIMITERS: [u8; 3] = [b'\t', b';', b','];
const BYTE_ORDER_MARK: &str = "\u{feff}";

#[derive(Clone)]
pub struct Table {
    pub heads: Vec<String>,
    /// Every row has as many cells as there are `heads`.
    pub rows: Vec<Vec<String>>,
    pub delimiter: u8,
    starts_with_mark: bool,
}

/// Where a row of a table was in its file.
pub struct Origin {
    pub line: usize,
    /// It had more cells than there are heads, so its cells may be under the wrong ones.
    pub overflows: bool,
    /// How many cells it had, empty ones included.
    pub width: usize,
}

/// A row's line in the file, and its cells.
type Record = (usize, Vec<String>);

impl Table {
    /// Titles above the heads and blank rows are dropped.
    pub fn read(path: &Path) -> Result<(Table, Vec<Origin>)> {
        let bytes = files::read_input(path)?;
        let text = files::decode(&bytes);
        // An upload would put the damaged letters into the gradebook.
        if let Some(index) = text.lines().position(|line| line.contains(['\u{fffd}', '\0'])) {
            bail!(Invalid(format!(
                "{}:{}: this is not UTF-8 text; in Excel, save it as \"CSV UTF-8\"",
                path.display(),
                index + 1
            )));
        }
        let fit = |(records, _): &(Vec<Record>, u8)| {
            records.first().map(|(_, heads)| {
                let matching = records.iter().filter(|(_, row)| row.len() == heads.len()).count();
                (heads.len() > 1, matching * 2 > records.len(), heads.len())
            })
        };
        let readings = DELIMITERS.map(|delimiter| (records(&text, delimiter), delimiter));
        let (records, delimiter) = readings.into_iter().max_by_key(fit).unwrap_or_default();
        let mut records = records.into_iter();
        let Some((_, heads)) = records.next() else {
            bail!(Invalid(format!("{} is empty", path.display())));
        };
        let (mut rows, mut origins) = (Vec::new(), Vec::new());
        for (line, mut row) in records.filter(|(_, row)| *row != heads) {
            let overflows = row.get(heads.len()..).is_some_and(|rest| filled(rest) > 0);
            origins.push(Origin { line, overflows, width: row.len() });
            row.resize(heads.len(), String::new());
            rows.push(row);
        }
        let starts_with_mark = bytes.starts_with(BYTE_ORDER_MARK.as_bytes());
        Ok((Table { heads, rows, delimiter, starts_with_mark }, origins))
    }

    /// Keeps only these columns, in this order.
    pub fn select(&mut self, columns: &[usize]) {
        for row in std::iter::once(&mut self.heads).chain(&mut self.rows) {
            *row = columns.iter().map(|&column| row[column].clone()).collect();
        }
    }

    /// The columns with any of these heads, in that order. Case, spaces and punctuation are ignored.
    pub fn columns(&self, names: &[&str]) -> Vec<usize> {
        let find = |name: &&str| self.heads.iter().position(|head| letters(head) == letters(name));
        names.iter().filter_map(find).collect()
    }

    pub fn column(&self, names: &[&str]) -> Option<usize> {
        self.columns(names).first().copied()
    }

    /// The number in a cell, with either decimal mark.
    pub fn number(cell: &str) -> Option<f64> {
        cell.trim().replace(',', ".").parse().ok().filter(|number: &f64| number.is_finite())
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let start = if self.starts_with_mark { BYTE_ORDER_MARK } else { "" };
        let mut writer =
            csv::WriterBuilder::new().delimiter(self.delimiter).from_writer(Vec::from(start));
        std::iter::once(&self.heads)
            .chain(&self.rows)
            .try_for_each(|row| writer.write_record(row))?;
        Ok(writer.into_inner()?)
    }
}

fn filled(cells: &[String]) -> usize {
    cells.iter().filter(|cell| !cell.trim().is_empty()).count()
}

/// The rows that are not blank, starting with the first that is wide enough to be the heads.
fn records(text: &str, delimiter: u8) -> Vec<Record> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(delimiter).has_headers(false).flexible(true);
    let mut records: Vec<Record> = Vec::new();
    for record in reader.from_reader(text.as_bytes()).into_records().flatten() {
        let cells: Vec<String> = record.iter().map(String::from).collect();
        if let Some(start) = record.position().filter(|_| filled(&cells) > 0) {
            // A record's position is that of the empty lines before it.
            let rest = text.as_bytes()[start.byte() as usize..].iter();
            let skipped = rest.take_while(|&&byte| byte == b'\n').count();
            records.push((start.line() as usize + skipped, cells));
        }
    }
    let widest = records.iter().map(|(_, row)| filled(row)).max().unwrap_or(0);
    let half = widest.div_ceil(2).max(2);
    records.drain(..records.iter().position(|(_, row)| filled(row) >= half).unwrap_or(0));
    records
}

/// Only the letters and digits, in lower case and without accents.
pub fn letters(text: &str) -> String {
    let decomposed = unicode_normalization::UnicodeNormalization::nfd(text);
    decomposed.filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
