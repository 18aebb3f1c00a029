//! Reading text as people save it, and writing files so that a crash cannot leave half of one.

use std::ffi::OsStr;
use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};

use crate::util::invalid::Invalid;

const MAX_INPUT_BYTES: u64 = 16 << 20;
const DRAFT_PREFIX: &str = ".cugrade-draft-";

/// Decodes UTF-8 or, after a byte-order mark, UTF-16. Every line ends in `\n` alone.
pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n")
}

/// Whether [`decode`] loses nothing of it.
pub fn is_text(bytes: &[u8]) -> bool {
    !encoding_rs::UTF_8.decode(bytes).2
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Reads a file that the user wrote, such as an assignment or a roster.
pub fn read_input(path: &Path) -> Result<Vec<u8>, Invalid> {
    let mut bytes = Vec::new();
    let read = fs::File::open(path)
        .and_then(|file| file.take(MAX_INPUT_BYTES + 1).read_to_end(&mut bytes));
    match read {
        Ok(length) if length as u64 <= MAX_INPUT_BYTES => Ok(bytes),
        Ok(_) => {
            Err(Invalid(format!("{} is larger than {} MiB", path.display(), MAX_INPUT_BYTES >> 20)))
        }
        Err(error) => Err(Invalid(format!("cannot read {}: {error}", path.display()))),
    }
}

/// Whether this is what [`write`] leaves behind if it is killed.
pub fn is_draft(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(DRAFT_PREFIX.as_bytes())
}

/// Fails if the disk or the quota is full, which would explain a program's own failure to write.
pub fn require_room(folder: &Path, bytes: usize) -> Result<()> {
    tempfile::tempfile_in(folder)
        .and_then(|mut file| file.write_all(&vec![0; bytes]))
        .context("the temporary folder is full; free some space, or set TMPDIR to another")
}

/// Writes a file and the folders above it. Readers see the old contents or the new, never a part.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    write_with_mode(path, contents.as_ref(), 0o666)
}

pub fn write_with_mode(path: &Path, contents: &[u8], mode: u32) -> Result<()> {
    write_prepared(path, contents, mode, |_| (), |_| Ok(()))
}

/// `prepare` gets the file while it is still empty, as to change who can read it. `finish` gets
/// it when it is full, and before it takes the old one's place.
pub fn write_prepared(
    path: &Path,
    contents: &[u8],
    mode: u32,
    prepare: impl FnOnce(&fs::File),
    finish: impl FnOnce(&fs::File) -> std::io::Result<()>,
) -> Result<()> {
    let replace = || -> std::io::Result<()> {
        let parent = path.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(parent)?;
        let mut file = tempfile::Builder::new()
            .prefix(DRAFT_PREFIX)
            .permissions(fs::Permissions::from_mode(mode))
            .tempfile_in(parent)?;
        prepare(file.as_file());
        file.write_all(contents)?;
        finish(file.as_file())?;
        file.persist(path)?;
        Ok(())
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::decode;

    #[test]
    fn decodes_as_editors_save() {
        assert_eq!(decode(b"\xef\xbb\xbfa\r\nb\rc"), "a\nb\nc");
        assert_eq!(decode(b"\xff\xfea\0\r\0\n\0"), "a\n");
        assert_eq!(decode(b"// caf\xe9\nint"), "// caf\u{fffd}\nint");
    }
}
