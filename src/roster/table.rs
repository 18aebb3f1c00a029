//! A CSV file as spreadsheets save it.

use std::path::Path;

use anyhow::{Result, bail};

use crate::files;
use crate::invalid::Invalid;

const DELIMITERS: [u8; 3] = [b'\t', b';', b','];
const BYTE_ORDER_MARK: &str = "\u{feff}";

#[derive(Clone)]
pub struct Table {
    pub heads: Vec<String>,
    /// Each is as long as `heads`.
    pub rows: Vec<Vec<String>>,
    pub delimiter: u8,
    starts_with_mark: bool,
}

impl Table {
    /// Titles above the heads and blank rows are dropped.
    pub fn read(path: &Path) -> Result<Table> {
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
        let filled = |row: &Vec<String>| row.iter().filter(|cell| !cell.trim().is_empty()).count();
        let widest = |rows: &[Vec<String>]| rows.iter().map(filled).max().unwrap_or(0);
        let readings = DELIMITERS.map(|delimiter| {
            let mut reader = csv::ReaderBuilder::new();
            reader.delimiter(delimiter).has_headers(false).flexible(true);
            let records = reader.from_reader(text.as_bytes()).into_records().flatten();
            let rows = records.map(|record| record.iter().map(String::from).collect());
            let mut rows: Vec<Vec<String>> = rows.filter(|row| filled(row) > 0).collect();
            let half = widest(&rows).div_ceil(2).max(2);
            rows.drain(..rows.iter().position(|row| filled(row) >= half).unwrap_or(0));
            (rows, delimiter)
        });
        let fit = |(rows, _): &(Vec<Vec<String>>, u8)| {
            rows.first().map(|heads| {
                let share =
                    rows.iter().filter(|row| row.len() == heads.len()).count() * 2 > rows.len();
                (heads.len() > 1, share, heads.len())
            })
        };
        let (mut rows, delimiter) = readings.into_iter().max_by_key(fit).unwrap_or_default();
        if rows.is_empty() {
            bail!(Invalid(format!("{} is empty", path.display())));
        }
        let heads = rows.remove(0);
        rows.retain(|row| *row != heads);
        rows.iter_mut().for_each(|row| row.resize(heads.len(), String::new()));
        let starts_with_mark = bytes.starts_with(BYTE_ORDER_MARK.as_bytes());
        Ok(Table { heads, rows, delimiter, starts_with_mark })
    }

    /// The columns with any of these heads, in that order. Case, spaces and punctuation are ignored.
    pub fn columns(&self, names: &[&str]) -> Vec<usize> {
        let find = |name: &&str| self.heads.iter().position(|head| letters(head) == letters(name));
        names.iter().filter_map(find).collect()
    }

    pub fn column(&self, names: &[&str]) -> Option<usize> {
        self.columns(names).first().copied()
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

/// Only the letters and digits, in lower case and without accents.
pub fn letters(text: &str) -> String {
    let decomposed = unicode_normalization::UnicodeNormalization::nfd(text);
    decomposed.filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
