//! Keeps the results of builds and runs, each named by everything that went into it.
//!
//! An entry is one file that is renamed into place, so graders can share the cache, also over a
//! network. It ends in a hash, so a cache that is damaged, or cannot be used, costs only time.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::SystemTime;
use std::{env, io};

use anyhow::{Context, Result};
use bytesize::{ByteSize, GIB};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::util::files;
use crate::util::invalid::Invalid;

/// The keys that a thread of this process is working on.
static CLAIMED: Mutex<BTreeSet<Key>> = Mutex::new(BTreeSet::new());
static RELEASED: Condvar = Condvar::new();

/// Where cugrade keeps what it downloads and builds.
pub fn folder() -> Result<PathBuf> {
    let set = |name: &str| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let folder = set("CUGRADE_CACHE_DIR")
        .or_else(|| Some(set("XDG_CACHE_HOME")?.join("cugrade")))
        .or_else(|| Some(env::home_dir()?.join(".cache/cugrade")))
        .context("there is no home folder for the cache; set CUGRADE_CACHE_DIR")?;
    Ok(std::path::absolute(folder)?)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Key([u8; 32]);

impl Key {
    /// Hashes the parts as JSON, which does not depend on the version of Rust or of a library.
    /// Pass a path as its `OsStr`, because JSON cannot hold a `Path` that is not UTF-8.
    pub fn of(parts: impl Serialize) -> Key {
        let mut hasher = io::BufWriter::new(blake3::Hasher::new());
        serde_json::to_writer(&mut hasher, &parts).expect("the parts of a key are plain data");
        Key(hasher.into_inner().expect("hashing cannot fail").finalize().into())
    }

    /// Of a file, or of the names and contents of all the files in a folder.
    pub fn of_tree(root: &Path) -> Result<Key> {
        let mut parts = Vec::new();
        for entry in walkdir::WalkDir::new(root).follow_links(true).sort_by_file_name() {
            let entry = entry?;
            if entry.file_type().is_file() {
                let contents =
                    blake3::Hasher::new().update_reader(File::open(entry.path())?)?.finalize();
                parts.push((
                    entry.path().strip_prefix(root)?.as_os_str().to_owned(),
                    Key(contents.into()),
                ));
            }
        }
        Ok(Key::of(parts))
    }

    /// Appends what shows that these contents are whole, and belong to this key.
    pub fn seal(self, mut contents: Vec<u8>) -> Vec<u8> {
        contents.extend(blake3::keyed_hash(&self.0, &contents).as_bytes());
        contents
    }

    /// The contents of a file that was sealed with this key, unless it is missing or damaged.
    pub fn read_sealed(self, path: &Path) -> Option<Vec<u8>> {
        let mut contents = fs::read(path).ok()?;
        let seal = contents.split_off(contents.len().checked_sub(blake3::OUT_LEN)?);
        (blake3::keyed_hash(&self.0, &contents) == *seal).then_some(contents)
    }

    pub fn name(self) -> String {
        blake3::Hash::from(self.0).to_hex()[..40].to_owned()
    }
}

pub struct Cache {
    pub root: PathBuf,
    pub most_bytes: u64,
    stored_since_pruning: AtomicU64,
}

/// The right to work on one key. Another thread that wants it waits, and then finds the result.
pub struct Entry<'a> {
    cache: &'a Cache,
    key: Key,
}

impl Cache {
    pub fn open() -> Result<Cache> {
        let written = env::var("CUGRADE_CACHE_SIZE").ok().filter(|size| !size.is_empty());
        let most_bytes = written.map_or(Ok(2 * GIB), |size| {
            let refuse =
                |_| Invalid(format!("CUGRADE_CACHE_SIZE is `{size}`; write it as in `500MiB`"));
            size.parse().map(|size: ByteSize| size.as_u64()).map_err(refuse)
        })?;
        Ok(Cache { root: folder()?.join("results"), most_bytes, stored_since_pruning: 0.into() })
    }

    pub fn claim(&self, key: Key) -> Entry<'_> {
        let claimed = CLAIMED.lock().unwrap_or_else(PoisonError::into_inner);
        let free = RELEASED.wait_while(claimed, |claimed| claimed.contains(&key));
        free.unwrap_or_else(PoisonError::into_inner).insert(key);
        Entry { cache: self, key }
    }

    /// Each file's last use, size on disk and path.
    fn contents(&self) -> Vec<(SystemTime, u64, PathBuf)> {
        let describe = |entry: fs::DirEntry| {
            let file = entry.metadata().ok()?;
            Some((file.modified().ok()?, file.len().max(file.blocks() * 512), entry.path()))
        };
        fs::read_dir(&self.root).into_iter().flatten().flatten().filter_map(describe).collect()
    }

    pub fn bytes(&self) -> u64 {
        self.contents().iter().map(|(_, bytes, _)| bytes).sum()
    }

    pub fn clear(&self) -> Result<()> {
        self.shrink_to(0).with_context(|| format!("cannot empty {}", self.root.display()))
    }

    /// Removes the files that were used longest ago, until the rest fit.
    fn shrink_to(&self, most_bytes: u64) -> io::Result<()> {
        let (mut contents, mut kept) = (self.contents(), 0);
        contents.sort();
        for (_, bytes, path) in contents.iter().rev() {
            kept += (*bytes).max(1);
            match kept > most_bytes {
                true => fs::remove_file(path)
                    .or_else(|error| if path.exists() { Err(error) } else { Ok(()) })?,
                false => continue,
            }
        }
        Ok(())
    }

    fn write(&self, path: &Path, contents: &[u8]) -> Result<()> {
        // It holds students' work and the answers.
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.root)?;
        files::write_with_mode(path, contents, 0o600)?;
        let size = contents.len() as u64;
        if self.stored_since_pruning.fetch_add(size, Ordering::Relaxed) > self.most_bytes / 8 {
            self.stored_since_pruning.store(1, Ordering::Relaxed);
            self.shrink_to(self.most_bytes)?;
        }
        Ok(())
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        if *self.stored_since_pruning.get_mut() > 0 {
            let _ = self.shrink_to(self.most_bytes);
        }
    }
}

impl Entry<'_> {
    fn path(&self) -> PathBuf {
        self.cache.root.join(self.key.name())
    }

    pub fn load<T: DeserializeOwned>(&self) -> Option<T> {
        self.load_with_files().map(|(value, _)| value)
    }

    /// The value, and the files that were stored with it.
    pub fn load_with_files<T: DeserializeOwned>(&self) -> Option<(T, Vec<Vec<u8>>)> {
        let contents = self.key.read_sealed(&self.path())?;
        let _ = File::open(self.path()).and_then(|file| file.set_modified(SystemTime::now()));
        let (mut parts, mut rest) = (Vec::new(), &contents[..]);
        while let Some((length, after)) = rest.split_first_chunk() {
            let part;
            (part, rest) = after.split_at_checked(u64::from_le_bytes(*length) as usize)?;
            parts.push(part);
        }
        let (value, files) = parts.split_first()?;
        Some((
            serde_json::from_slice(value).ok()?,
            files.iter().map(|file| file.to_vec()).collect(),
        ))
    }

    /// Another grader finds the value with these very files, or not at all.
    pub fn store<'f>(&self, value: &impl Serialize, files: impl IntoIterator<Item = &'f [u8]>) {
        let Ok(value) = serde_json::to_vec(value) else { return };
        let mut contents = Vec::new();
        let mut append = |part: &[u8]| {
            contents.extend((part.len() as u64).to_le_bytes());
            contents.extend(part);
        };
        append(&value);
        files.into_iter().for_each(append);
        let _ = self.cache.write(&self.path(), &self.key.seal(contents));
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        CLAIMED.lock().unwrap_or_else(PoisonError::into_inner).remove(&self.key);
        RELEASED.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    use super::*;

    #[test]
    fn a_key_is_the_hash_of_its_parts_as_json() {
        let key = Key::of(("run", Some(3), ["a", "b"]));
        assert_eq!(key, Key(blake3::hash(br#"["run",3,["a","b"]]"#).into()));
    }

    fn cache_in(folder: &Path) -> Cache {
        Cache { root: folder.to_owned(), most_bytes: GIB, stored_since_pruning: 0.into() }
    }

    #[test]
    fn an_entry_that_is_cut_changed_or_misplaced_is_not_found() {
        let folder = tempfile::tempdir().unwrap();
        let cache = cache_in(folder.path());
        let [entry, other] = ["damaged", "misplaced"].map(|name| cache.claim(Key::of(name)));
        entry.store(&7, [&b"program"[..], b""]);
        assert_eq!(entry.load_with_files(), Some((7, vec![b"program".to_vec(), Vec::new()])));
        let whole = fs::read(entry.path()).unwrap();
        for place in 0..whole.len() {
            let mut changed = whole.clone();
            changed[place] ^= 1;
            for damaged in [&whole[..place], &changed] {
                fs::write(entry.path(), damaged).unwrap();
                assert_eq!(entry.load::<u8>(), None);
            }
        }
        fs::write(other.path(), whole).unwrap();
        assert_eq!(other.load::<u8>(), None);
    }

    #[test]
    fn graders_that_store_at_once_never_mix_their_entries() {
        let folder = tempfile::tempdir().unwrap();
        let cache = &cache_in(folder.path());
        std::thread::scope(|scope| {
            for grader in 0..4u8 {
                scope.spawn(move || {
                    // It is not claimed, since another process would not see the claim.
                    let entry = Entry { cache, key: Key::of("contested") };
                    for _ in 0..100 {
                        entry.store(&grader, [&[grader; 5000][..], &[grader]]);
                        let (writer, files): (u8, _) = entry.load_with_files().unwrap();
                        assert_eq!(files, [vec![writer; 5000], vec![writer]]);
                    }
                });
            }
        });
    }

    #[test]
    fn file_names_that_are_not_utf_8_still_give_different_keys() {
        let [first, second] = [b"a\xfe", b"a\xff"].map(|name| {
            let folder = tempfile::tempdir().unwrap();
            fs::write(folder.path().join(OsStr::from_bytes(name)), "same").unwrap();
            Key::of_tree(folder.path()).unwrap()
        });
        assert_ne!(first, second);
    }
}
