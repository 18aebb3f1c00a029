//! A built program, and the way from its addresses back to the student's lines.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use gimli::{EndianSlice, LittleEndian};
use object::{Object, ObjectSection};
use tempfile::TempDir;

use super::SourceMap;
use crate::assignment::BuildOptions;
use crate::evidence::Site;
use crate::util::{files, scratch};

pub struct Program {
    folder: TempDir,
    pub map: SourceMap,
    /// Its `argv[0]`. Its real path differs on every run, and programs print their name.
    pub name: String,
    /// The names of the files in its library folder.
    pub libraries: Vec<String>,
    /// Whether the shim must be preloaded, because a custom command may not have linked it in.
    pub needs_preload: bool,
}

impl Program {
    /// `libraries` are the shared ones that came from its own build, by their names.
    pub fn new(
        binary: &[u8],
        libraries: &BTreeMap<String, Vec<u8>>,
        map: SourceMap,
        options: &BuildOptions,
    ) -> Result<Program> {
        let made = options.program.as_deref().and_then(Path::file_name);
        let program = Program {
            folder: scratch::folder("program")?,
            map,
            name: format!("./{}", made.map_or("program".into(), |name| name.to_string_lossy())),
            libraries: libraries.keys().cloned().collect(),
            needs_preload: options.command.is_some(),
        };
        files::write_with_mode(&program.path(), binary, 0o755)?;
        for (name, bytes) in libraries {
            files::write(&program.library_folder().join(name), bytes)?;
        }
        Ok(program)
    }

    pub fn library_folder(&self) -> PathBuf {
        self.folder.path().join("lib")
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join("program")
    }

    /// Turns call stacks, given as offsets into the program, into the student's lines.
    pub fn sites(&self, stacks: &[Vec<u64>]) -> Result<Vec<Site>> {
        let bytes = files::read(&self.path())?;
        let file = object::File::parse(&*bytes)?;
        let dwarf = gimli::Dwarf::load(|id| {
            let data =
                file.section_by_name(id.name()).map_or(Ok(&[][..]), |section| section.data());
            data.map(|data| EndianSlice::new(data, LittleEndian))
        })?;
        let lines = addr2line::Context::from_dwarf(dwarf)?;
        let resolve = |stack: &Vec<u64>| {
            let mut places = Vec::new();
            for &offset in stack {
                let Ok(mut frames) = lines.find_frames(offset).skip_all_loads() else { continue };
                while let Ok(Some(frame)) = frames.next() {
                    places.extend(frame.location.and_then(|at| at.file.zip(at.line)));
                }
            }
            self.map.site(places)
        };
        Ok(stacks.iter().map(resolve).collect())
    }
}
