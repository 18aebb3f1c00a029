//! Finds each student's files and reads them as text.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use bytesize::MIB;
use walkdir::WalkDir;

use crate::evidence::{BuildOutcome, SourceFile};
use crate::files;
use crate::invalid::Invalid;
use crate::source::{self, normalize};

const MAX_FILE_BYTES: u64 = 8 * MIB;
const MAX_SOURCE_FILES: usize = 200;
const MAX_ENTRIES: usize = 10_000;
const MAX_DEPTH: usize = 12;

/// Where one student's work is.
#[derive(Debug)]
pub struct Handin {
    /// Safe to use as a folder name.
    pub id: String,
    /// Nothing outside this folder is read.
    root: PathBuf,
    /// The files that were named one by one, relative to `root`. Otherwise `root` is searched.
    named: Option<Vec<PathBuf>>,
    /// Other students' files lie beside the named ones, so includes are not followed.
    shares_folder: bool,
    /// Canonical paths that a search passes over.
    left_out: Vec<PathBuf>,
}

#[derive(Debug, Default)]
pub struct Submission {
    pub files: Vec<SubmittedFile>,
    /// Why it cannot be built, if that is plain already.
    pub problem: Option<BuildOutcome>,
}

impl Submission {
    pub fn sources(&self) -> Vec<SourceFile> {
        self.files.iter().map(|file| file.source.clone()).collect()
    }

    pub fn lacks_files(&self) -> bool {
        matches!(self.problem, Some(BuildOutcome::Missing(_)))
    }
}

#[derive(Debug)]
pub struct SubmittedFile {
    pub source: SourceFile,
    /// Where it goes in the build: under the name that the assignment expects, if it has another.
    pub role: String,
    /// Given to the compiler, not just included.
    pub compiled: bool,
}

/// The hand-ins in a folder of folders or of loose source files, ordered by id.
pub fn class(folder: &Path, output: &Path) -> Result<Vec<Handin>> {
    let listing = fs::read_dir(folder).map_err(|error| {
        Invalid(format!("cannot open the submissions in {}: {error}", folder.display()))
    })?;
    let mut paths: Vec<PathBuf> = listing.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    paths.sort();
    let mut taken = HashSet::new();
    let mut handins = Vec::new();
    for path in paths {
        let name = PathBuf::from(path.file_name().unwrap_or_default());
        let is_output =
            output.canonicalize().is_ok_and(|output| path.canonicalize().ok() == Some(output));
        if is_clutter(&name) || is_output {
            continue;
        } else if path.is_dir() {
            let id = unique_id(&name.to_string_lossy(), &mut taken);
            handins.push(Handin {
                id,
                root: path,
                named: None,
                shares_folder: false,
                left_out: Vec::new(),
            });
        } else if source::is_compiled(&name.to_string_lossy()) && !path.is_symlink() {
            let id = unique_id(&name.file_stem().unwrap_or_default().to_string_lossy(), &mut taken);
            handins.push(Handin {
                id,
                root: folder.to_owned(),
                named: Some(vec![name]),
                shares_folder: true,
                left_out: Vec::new(),
            });
        }
    }
    if handins.is_empty() {
        bail!(Invalid(format!(
            "{} holds no submissions; give each student a folder, or one .cu file",
            folder.display()
        )));
    }
    handins.sort_by(|left, right| left.id.cmp(&right.id));
    Ok(handins)
}

fn unique_id(name: &str, taken: &mut HashSet<String>) -> String {
    let keep = |letter: char| letter.is_alphanumeric() || " ._-@+,".contains(letter);
    let safe: String =
        name.chars().take(60).map(|letter| if keep(letter) { letter } else { '_' }).collect();
    let numbered = (2..).map(|number| format!("{safe}-{number}"));
    // Letter case is ignored, since some file systems ignore it.
    let mut choices = std::iter::once(safe.clone()).chain(numbered);
    choices.find(|id| taken.insert(id.to_lowercase())).expect("the choices never end")
}

fn is_clutter(name: &Path) -> bool {
    let name = name.to_string_lossy();
    name.starts_with('.') || name == "__MACOSX"
}

impl Handin {
    /// One folder, or some files, as named on the command line.
    pub fn from_paths(paths: &[PathBuf]) -> Result<Handin> {
        let resolve = |path: &PathBuf| {
            path.canonicalize()
                .map_err(|error| Invalid(format!("cannot open {}: {error}", path.display())))
        };
        let paths: Vec<PathBuf> = paths.iter().map(resolve).collect::<Result<_, _>>()?;
        let first = paths.first().context("no path was given")?;
        let id = if first.is_dir() { first.file_name() } else { first.file_stem() };
        let id = unique_id(&id.unwrap_or_default().to_string_lossy(), &mut HashSet::new());
        if paths.len() == 1 && first.is_dir() {
            return Ok(Handin {
                id,
                root: first.clone(),
                named: None,
                shares_folder: false,
                left_out: Vec::new(),
            });
        }
        if let Some(other) = paths.iter().find(|path| !path.is_file()) {
            bail!(Invalid(format!(
                "{} is not a file; give one folder, or only files",
                other.display()
            )));
        }
        let holds_all = |folder: &&Path| paths.iter().all(|path| path.starts_with(folder));
        let root = first.ancestors().skip(1).find(holds_all).unwrap_or(Path::new("/"));
        let named = paths.iter().flat_map(|path| path.strip_prefix(root)).map(Path::to_owned);
        Ok(Handin {
            id,
            root: root.to_owned(),
            named: Some(named.collect()),
            shares_folder: false,
            left_out: Vec::new(),
        })
    }

    /// The canonical folder that the report's file names are relative to.
    pub fn root(&self) -> Option<&Path> {
        Some(&self.root)
    }

    /// Does not look for the student's files in these.
    pub fn leaving_out(mut self, folders: &[PathBuf]) -> Handin {
        self.left_out.extend(folders.iter().flat_map(|folder| folder.canonicalize()));
        self
    }

    /// Reads the files that an assignment expects, or every source file if `expected` is empty,
    /// along with those that they include.
    pub fn read(&self, expected: &[String]) -> Submission {
        let mut submission = Submission::default();
        if let Err(error) = self.read_into(&mut submission, expected) {
            submission.problem = Some(BuildOutcome::NotChecked(format!("{error:#}")));
        }
        submission
    }

    fn read_into(&self, submission: &mut Submission, expected: &[String]) -> Result<()> {
        let present = self.named.clone().map_or_else(|| self.list(), Ok)?;
        let mut missing = Vec::new();
        // Each is a file to read, its role, and whether it is compiled.
        let mut queue: Vec<(PathBuf, PathBuf, bool)> = Vec::new();
        for name in expected {
            match choose(name, expected, &present)? {
                Some(path) => queue.push((
                    path.clone(),
                    path.with_file_name(base_name(name)),
                    source::is_compiled(name),
                )),
                None => missing.push(name.clone()),
            }
        }
        if expected.is_empty() {
            let units = present.iter().filter(|path| source::is_compiled(&path.to_string_lossy()));
            queue.extend(units.map(|path| (path.clone(), path.clone(), true)));
            if queue.is_empty() {
                missing.push("a .cu file".to_owned());
            }
        }
        submission.problem = (!missing.is_empty()).then_some(BuildOutcome::Missing(missing));

        let mut included = HashSet::new();
        while let Some((path, role, compiled)) = queue.get(submission.files.len()).cloned() {
            if queue.len() > MAX_SOURCE_FILES {
                bail!("the submission has more than {MAX_SOURCE_FILES} source files");
            }
            let text = self.read_text(&path)?;
            for header in
                source::includes(&text).filter_map(|name| normalize(&path.with_file_name(name)))
            {
                let is_new = queue.iter().all(|(_, role, _)| *role != header);
                if is_new && !self.shares_folder && self.holds(&header) {
                    queue.push((header.clone(), header.clone(), false));
                }
                included.insert(header.to_string_lossy().into_owned());
            }
            let source = SourceFile { name: path.to_string_lossy().into_owned(), text };
            submission.files.push(SubmittedFile {
                source,
                role: role.to_string_lossy().into_owned(),
                compiled,
            });
        }
        // Compiling a `.cu` that another one includes would define everything twice.
        if submission.files.iter().any(|file| file.compiled && !included.contains(&file.role)) {
            submission
                .files
                .iter_mut()
                .for_each(|file| file.compiled &= !included.contains(&file.role));
        }
        Ok(())
    }

    fn list(&self) -> Result<Vec<PathBuf>> {
        let walk = WalkDir::new(&self.root).min_depth(1).max_depth(MAX_DEPTH).sort_by_file_name();
        let entries = walk.into_iter().filter_entry(|entry| {
            !is_clutter(Path::new(entry.file_name()))
                && !self.left_out.iter().any(|path| path == entry.path())
        });
        let mut found = Vec::new();
        for (count, entry) in entries.enumerate() {
            if count == MAX_ENTRIES {
                bail!("the submission holds more than {MAX_ENTRIES} files and folders");
            }
            let entry = entry?;
            if entry.file_type().is_file() {
                found.push(entry.path().strip_prefix(&self.root)?.to_owned());
            }
        }
        Ok(found)
    }

    /// Whether this is an ordinary file inside the submission, and not a link out of it.
    fn holds(&self, path: &Path) -> bool {
        let (Ok(root), Ok(real)) = (self.root.canonicalize(), self.root.join(path).canonicalize())
        else {
            return false;
        };
        real.starts_with(root) && real.is_file()
    }

    fn read_text(&self, path: &Path) -> Result<String> {
        let full = self.root.join(path);
        if full.metadata()?.len() > MAX_FILE_BYTES {
            bail!(
                "{} is larger than the {} MiB allowed for a source file",
                path.display(),
                MAX_FILE_BYTES / MIB
            );
        }
        Ok(files::decode(&files::read(&full)?))
    }
}

fn base_name(path: impl AsRef<Path>) -> String {
    path.as_ref().file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The file that the student meant as `name`: by its path, its name, or being the only candidate.
fn choose<'a>(
    name: &str,
    expected: &[String],
    present: &'a [PathBuf],
) -> Result<Option<&'a PathBuf>> {
    let only_cuda_file =
        source::is_cuda(name) && expected.iter().filter(|name| source::is_cuda(name)).count() == 1;
    let tests: [&dyn Fn(&Path) -> bool; 3] = [
        &|path| path == Path::new(name),
        &|path| base_name(path).eq_ignore_ascii_case(&base_name(name)),
        &|path| only_cuda_file && source::is_cuda(&base_name(path)),
    ];
    for test in tests {
        match present.iter().filter(|path| test(path)).collect::<Vec<_>>()[..] {
            [] => {}
            [only] => return Ok(Some(only)),
            ref several => {
                let names: Vec<_> = several.iter().map(|path| path.to_string_lossy()).collect();
                bail!("{name} could be any of {}; keep the one that is meant", names.join(", "));
            }
        }
    }
    Ok(None)
}
