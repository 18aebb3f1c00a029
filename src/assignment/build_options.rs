//! How an assignment is built, and the instructor's files that take part.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::case::{listed_files, stays_inside};
use crate::cuda::source::{self, normalize};
use crate::util::files;
use crate::util::patterns::{PathPattern, is_glob};

pub const STARTER: &str = "starter";
pub(super) const INSTALLED: [&str; 4] = ["/usr", "/opt", "/lib", "/lib64"];

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct BuildOptions {
    pub flags: Vec<String>,
    /// Folders of headers. Relative ones are made absolute when the assignment is opened.
    pub include: Vec<PathBuf>,
    /// Libraries to link, each by its name or by the path of its file.
    pub libraries: Vec<String>,
    /// The instructor's own files, folders and globs, which join the student's files.
    pub harness: Vec<PathBuf>,
    /// The files have no `main`, so nothing is run.
    pub compile_only: bool,
    /// A shell command that builds the harness's own parts, once for the whole class.
    pub prepare: Option<String>,
    /// A shell command to use in place of nvcc, such as `make`.
    pub command: Option<String>,
    /// The file that `command` makes.
    pub program: Option<PathBuf>,
    /// Programs that `command` may use if they are installed.
    pub tools: Vec<String>,
    #[serde(skip)]
    pub harness_files: Vec<CourseFile>,
    /// The libraries that were named by a path, or that lie in a folder named by `-L`.
    #[serde(skip)]
    pub library_files: Vec<CourseFile>,
    /// It names more than single files, so it cannot have been written for a flat layout.
    #[serde(skip)]
    pub keeps_paths: bool,
    /// The folders at the top of the project, in which its files lie.
    #[serde(skip)]
    pub folders: Vec<String>,
}

/// Where the files of a build go.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Layout {
    /// The harness's files lose their folders, and lie beside the student's first source file.
    Flat,
    /// Every file has the path that the assignment gives it.
    Project,
}

#[derive(Clone, Debug, Serialize)]
pub struct CourseFile {
    /// Its path in the assignment's folder, which reports show.
    pub name: String,
    /// Its path in the project.
    pub place: PathBuf,
    #[serde(serialize_with = "as_digest")]
    pub bytes: Vec<u8>,
    pub is_executable: bool,
    /// It is used only if needed: a library if `-l` names it, and a file that students hand in
    /// if one has not.
    pub is_optional: bool,
}

fn as_digest<S: serde::Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&blake3::hash(bytes).to_hex())
}

/// The key under `build` that is at fault, and what is wrong with it.
pub(super) type Problem = (String, String);

impl CourseFile {
    fn read(folder: &Path, name: &Path) -> Result<CourseFile, String> {
        let path = folder.join(name);
        let mut bytes = files::read(&path).map_err(|error| format!("{error:#}"))?;
        let name = name.to_string_lossy().into_owned();
        let is_script = bytes.starts_with(b"#!");
        // make and the shell trip over Windows's line ends. Every other file stays as it is.
        if (source::is_code(&name) || is_script) && files::is_text(&bytes) {
            bytes = files::decode(&bytes).into_bytes();
        }
        let place = normalize(name.as_ref()).unwrap_or_default();
        let may_run = path.metadata().is_ok_and(|file| file.permissions().mode() & 0o100 != 0);
        Ok(CourseFile {
            place: place.strip_prefix(STARTER).unwrap_or(&place).to_owned(),
            name,
            bytes,
            is_executable: may_run || is_script,
            is_optional: false,
        })
    }

    pub fn base_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }
}

fn is_library(name: &str) -> bool {
    [".a", ".o", ".so"].iter().any(|ending| name.ends_with(ending)) || name.contains(".so.")
}

/// Other machines are expected to have their own copy of what is installed here.
pub(super) fn is_installed(path: &Path) -> bool {
    INSTALLED.iter().any(|root| path.starts_with(root))
}

impl BuildOptions {
    /// Reads the files that it names. `handed_in` is the assignment's `files`.
    pub(super) fn load(&mut self, folder: &Path, handed_in: &[String]) -> Result<(), Problem> {
        self.resolve_includes(folder)?;
        self.load_harness(folder, handed_in)?;
        self.load_libraries(folder)?;
        if self.command.is_some() != self.program.as_deref().is_some_and(stays_inside) {
            let message = "`command` and `program`, the file that it makes, go together";
            return Err((String::new(), message.to_owned()));
        }
        if self.prepare.is_some() && self.command.is_none() {
            let message = "this goes with `command`; without one, cugrade already compiles the \
                           harness only once";
            return Err((".prepare".to_owned(), message.to_owned()));
        }
        self.note_layout(folder, handed_in);
        Ok(())
    }

    /// Whether a build can fail through a fault of the instructor's.
    pub fn has_course_parts(&self) -> bool {
        !self.harness_files.is_empty() || !self.library_files.is_empty() || self.command.is_some()
    }

    fn note_layout(&mut self, folder: &Path, handed_in: &[String]) {
        let mut base_names = std::collections::HashSet::new();
        let could_be_flat = self.prepare.is_none()
            && self.harness.iter().all(|entry| folder.join(entry).is_file())
            && handed_in.iter().all(|name| !is_glob(name) && !name.ends_with('/'))
            && handed_in.iter().any(|name| source::is_compiled(name))
            && self.harness_files.iter().all(|file| base_names.insert(file.base_name()));
        self.keeps_paths = !could_be_flat;
        let places = self.harness_files.iter().map(|file| file.place.as_path());
        let places = places.chain(handed_in.iter().map(Path::new));
        let may_be_folder = |place: &Path| {
            place.extension().is_none() && !source::is_code(&place.to_string_lossy())
        };
        let nested = places.filter(|place| place.iter().count() > 1 || may_be_folder(place));
        let tops = nested.filter_map(|place| place.iter().find(|part| *part != "."));
        self.folders = tops.map(|top| top.to_string_lossy().into_owned()).collect();
    }

    fn resolve_includes(&mut self, folder: &Path) -> Result<(), Problem> {
        let own = folder.canonicalize().unwrap_or_default();
        for (index, include) in self.include.iter_mut().enumerate() {
            let fail = |message: &str| Err((format!(".include[{index}]"), message.to_owned()));
            let written = folder.join(&*include);
            let Some(found) = written.canonicalize().ok().filter(|found| found.is_dir()) else {
                return fail(&format!("there is no folder {}", written.display()));
            };
            if own.starts_with(&found) || found.starts_with(own.join("solution")) {
                return fail(
                    "students could include the answers from this folder; \
                     put the headers in one of their own, such as `include`",
                );
            }
            *include = found;
        }
        Ok(())
    }

    fn load_harness(&mut self, folder: &Path, handed_in: &[String]) -> Result<(), Problem> {
        let names = listed_files(folder, &self.harness)
            .map_err(|(index, message)| (format!(".harness[{index}]"), message))?;
        let handed_in: Vec<PathPattern> =
            handed_in.iter().flat_map(|name| PathPattern::new(name)).collect();
        for name in names {
            let mut file =
                CourseFile::read(folder, &name).map_err(|error| (".harness".to_owned(), error))?;
            // A folder such as the whole starter also holds the files that students are to edit.
            file.is_optional = !self.harness.contains(&name)
                && handed_in.iter().any(|pattern| pattern.matches(&file.place));
            self.harness_files.push(file);
        }
        Ok(())
    }

    fn load_libraries(&mut self, folder: &Path) -> Result<(), Problem> {
        for (index, entry) in std::mem::take(&mut self.libraries).into_iter().enumerate() {
            if entry.contains('/') || is_library(&entry) {
                let file = CourseFile::read(folder, entry.as_ref());
                self.library_files
                    .push(file.map_err(|error| (format!(".libraries[{index}]"), error))?);
            } else {
                self.libraries.push(entry);
            }
        }
        let mut words = self.flags.iter().flat_map(|flag| flag.split_whitespace());
        while let Some(word) = words.next() {
            let searched = if word == "-L" { words.next() } else { word.strip_prefix("-L") };
            let Some(searched) = searched.map(Path::new).filter(|path| !is_installed(path)) else {
                continue;
            };
            let entries = folder.join(searched).read_dir().into_iter().flatten().flatten();
            let mut names: Vec<PathBuf> =
                entries.map(|entry| searched.join(entry.file_name())).collect();
            names.sort();
            for name in names.iter().filter(|name| is_library(&name.to_string_lossy())) {
                let file =
                    CourseFile::read(folder, name).map_err(|error| (".flags".into(), error))?;
                self.library_files.push(CourseFile { is_optional: true, ..file });
            }
        }
        Ok(())
    }

    /// The libraries and object files that nvcc links, unless the flags name them already.
    pub fn linked_files(&self) -> impl Iterator<Item = &CourseFile> {
        let in_harness = self.harness_files.iter().filter(|file| {
            is_library(&file.name)
                && self.harness.iter().any(|entry| entry.as_os_str() == &*file.name)
                && self.flags.iter().all(|flag| !flag.contains(file.base_name()))
        });
        in_harness.chain(self.library_files.iter().filter(|file| !file.is_optional))
    }
}
