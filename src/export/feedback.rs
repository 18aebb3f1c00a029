//! A zip of the students' pages, each named so that the LMS hands it to its student.

use std::io::{Cursor, Write};
use std::path::PathBuf;

use anyhow::Result;
use zip::write::SimpleFileOptions;

use crate::files;
use crate::report::class::Class;

/// `page` gives the path of a student's page.
pub fn zip(class: &Class, page: impl Fn(&str) -> PathBuf) -> Result<Vec<u8>> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for student in &class.students {
        zip.start_file(
            format!("{}report.html", student.feedback_prefix),
            SimpleFileOptions::default(),
        )?;
        zip.write_all(&files::read(&page(&student.id))?)?;
    }
    Ok(zip.finish()?.into_inner())
}
