//! The prose that a student hands in beside the code, for a person to read.

use std::fs;
use std::path::Path;

use bytesize::MIB;
use serde::{Deserialize, Serialize};

use super::Handin;
use super::archive;
use super::choose::base_name;
use super::listing::{self, Content, Entry};
use super::notebook::Notebook;
use crate::util::files;

const MAX_WRITE_UPS: usize = 6;
const MAX_IMAGES: usize = 40;
/// For all of one student's write-ups and images together.
const MAX_BYTES: u64 = 64 * MIB;
const MAX_TEXT_BYTES: usize = MIB as usize;
const TELLING_WORDS: [&str; 7] =
    ["report", "write", "answer", "analysis", "question", "result", "readme"];

/// In the order in which they are likely to be the write-up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DocumentKind {
    Pdf,
    /// A notebook's prose is kept as this too.
    Markdown,
    /// A word processor's file, which a browser can only download.
    Download,
    Text,
    /// A picture that a Markdown write-up names.
    Image,
}

pub struct Document {
    pub name: String,
    pub kind: DocumentKind,
    /// An error is the reason, worded to follow the name.
    pub bytes: Result<Vec<u8>, String>,
}

impl Handin {
    /// The likeliest write-up comes first, and the images last. A hand-in that cannot be listed has
    /// none, and its report says why.
    pub fn write_ups(&self) -> Vec<Document> {
        let mut entries = listing::walk(&self.entries, &self.left_out).unwrap_or_default();
        let has_archive = entries.iter().any(|entry| archive::is_one(&entry.name));
        let _unpacked = has_archive.then(|| listing::open_archives(&mut entries));
        let mut found: Vec<(&Entry, DocumentKind)> =
            entries.iter().filter_map(|entry| Some((entry, kind_of(&entry.name)?))).collect();
        found.sort_by_key(|&(entry, kind)| {
            let name = base_name(&entry.name).to_lowercase();
            let word = TELLING_WORDS.iter().position(|word| name.contains(word));
            (word.unwrap_or(usize::MAX), kind, entry.name.components().count())
        });
        let (images, texts): (Vec<_>, Vec<_>) =
            found.into_iter().partition(|&(_, kind)| kind == DocumentKind::Image);

        let mut room = MAX_BYTES;
        let mut read = |(entry, kind): (&Entry, DocumentKind)| Document {
            name: entry.shown_name(),
            kind,
            bytes: contents(entry, kind, &mut room),
        };
        let is_blank = |document: &Document| {
            document.bytes.as_ref().is_ok_and(|bytes| bytes.trim_ascii().is_empty())
        };
        let mut documents: Vec<Document> =
            texts.into_iter().take(MAX_WRITE_UPS).map(&mut read).collect();
        documents.retain(|document| !is_blank(document));
        let markdown = documents.iter().filter(|document| document.kind == DocumentKind::Markdown);
        let prose = markdown.flat_map(|document| document.bytes.iter().flatten().copied());
        let prose = percent_encoding::percent_decode(&prose.collect::<Vec<u8>>())
            .decode_utf8_lossy()
            .into_owned();
        let named = images.into_iter().filter(|(entry, _)| prose.contains(&base_name(&entry.name)));
        documents.extend(named.take(MAX_IMAGES).map(read));
        documents
    }
}

fn kind_of(path: &Path) -> Option<DocumentKind> {
    let name = base_name(path).to_lowercase();
    match name.rsplit('.').next()? {
        "pdf" => Some(DocumentKind::Pdf),
        "md" | "markdown" | "ipynb" => Some(DocumentKind::Markdown),
        "doc" | "docx" | "odt" | "rtf" => Some(DocumentKind::Download),
        "txt" if name.starts_with("cmake") || name.ends_with(".cu.txt") => None,
        "txt" | "readme" => Some(DocumentKind::Text),
        "png" | "jpg" | "jpeg" | "gif" | "webp" => Some(DocumentKind::Image),
        _ => None,
    }
}

/// Text comes as UTF-8, however it was saved.
fn contents(entry: &Entry, kind: DocumentKind, room: &mut u64) -> Result<Vec<u8>, String> {
    let path = match &entry.content {
        Content::File(path) => path,
        Content::Unreadable(reason) => return Err(reason.clone()),
        Content::Folder(_) | Content::Cells(_) => return Ok(Vec::new()),
    };
    let size = path.metadata().map_err(|error| error.to_string())?.len();
    let too_large = || format!("the write-ups are larger than {} MiB", MAX_BYTES / MIB);
    *room = room.checked_sub(size).ok_or_else(too_large)?;
    let bytes = fs::read(path).map_err(|error| error.to_string())?;
    let text = match kind {
        _ if crate::cuda::source::is_notebook(&entry.shown_name()) => Notebook::prose(&bytes)?,
        DocumentKind::Markdown | DocumentKind::Text => files::decode(&bytes),
        DocumentKind::Pdf | DocumentKind::Download | DocumentKind::Image => return Ok(bytes),
    };
    match text.len() > MAX_TEXT_BYTES {
        true => Err("it has more than 1 MiB of text".to_owned()),
        false => Ok(text.into_bytes()),
    }
}
