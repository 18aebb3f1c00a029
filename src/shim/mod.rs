//! The shim is a C++ library that stands between a program and the CUDA runtime, and traces each
//! call. This builds it from `cpp/`, once for each toolkit, and keeps it in the cache.

mod forwarders;
pub mod protocol;

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::{Context, Result, bail};
use include_dir::{Dir, include_dir};
use object::{Object, ObjectSymbol};
use tempfile::TempDir;

use crate::cuda::toolkit::Toolkit;
use crate::evidence::Ending;
use crate::sandbox::{Job, Limits, Sandbox};
use crate::util::cache::{self, Key};
use crate::util::{files, scratch};

static SOURCES: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/shim/cpp");

const LIBRARY: &str = "libcugrade_shim.so";
/// Without optimisation the shim compiles in half the time. It runs about as fast, because most of
/// its time goes into system calls.
const OPTIONS: &str = "-shared -std=c++17 -cudart none -nodlink \
    -Xcompiler -fPIC,-fno-exceptions,-pipe,-fvisibility=hidden,-pthread,-U_FORTIFY_SOURCE";

/// The hidden command that prints `protocol.h`, for tools that read the shim's source.
pub const HEADER_SUBCOMMAND: &str = "__shim-header";

/// This process's own copy of the library. Nothing that happens to the cache can reach it, and its
/// path is plain enough for `LD_PRELOAD`.
#[derive(Debug)]
pub struct Shim {
    /// Holds the library, also under the name `libcudart.so`, so that `-L` puts it first.
    pub folder: PathBuf,
    /// Changes whenever the library could.
    pub key: Key,
    _copy: TempDir,
}

impl Shim {
    pub fn library(&self) -> PathBuf {
        self.folder.join(LIBRARY)
    }

    /// The names of the functions that it stands in for.
    pub fn functions(&self) -> Result<HashSet<String>> {
        let bytes = files::read(&self.library())?;
        let library = object::File::parse(&*bytes)?;
        let defined = library.dynamic_symbols().filter(|symbol| symbol.is_definition());
        Ok(defined.filter_map(|symbol| Some(symbol.name().ok()?.to_owned())).collect())
    }

    pub fn prepare(toolkit: &Toolkit, sandbox: &Sandbox) -> Result<Shim> {
        let generated = [
            ("protocol.h", protocol::cpp_header()),
            ("forwarders.cpp", forwarders::source(&toolkit.runtime)?),
        ];
        let sources: Vec<_> = SOURCES.files().map(|file| file.contents_utf8()).collect();
        // Where the toolkit is installed makes no difference to the library.
        let compilers = (toolkit.version.to_string(), &toolkit.host_compiler);
        let key = Key::of((compilers, sources, &generated, OPTIONS));
        let kept = cache::folder()?.join("shims").join(key.name()).join(LIBRARY);
        let library = match key.read_sealed(&kept) {
            Some(library) => library,
            None => {
                let workshop = scratch::folder("shim")?;
                for (name, text) in &generated {
                    fs::write(workshop.path().join(name), text)?;
                }
                compile(toolkit, sandbox, workshop.path())?;
                let library = files::read(&workshop.path().join(LIBRARY))?;
                files::write(&kept, key.seal(library.clone())).context(
                    "cannot use the cache; set CUGRADE_CACHE_DIR to a folder you can write",
                )?;
                library
            }
        };
        let copy = scratch::folder("shim")?;
        let shim = Shim { folder: copy.path().to_owned(), key, _copy: copy };
        files::require_room(&shim.folder, library.len())?;
        files::write(&shim.library(), library)?;
        symlink(LIBRARY, shim.folder.join("libcudart.so"))?;
        Ok(shim)
    }
}

fn compile(toolkit: &Toolkit, sandbox: &Sandbox, workshop: &Path) -> Result<()> {
    SOURCES.extract(workshop)?;
    let paths = SOURCES.files().map(|file| file.path());
    let wrappers: Vec<&Path> =
        paths.filter(|path| path.extension().is_some_and(|end| end == "cpp")).collect();
    // Every build waits for the shim, so its files are joined into one translation unit for each
    // core. More units would only parse the same headers again.
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let mut units = Vec::new();
    for share in wrappers.chunks(wrappers.len().div_ceil(cores)) {
        let name = format!("unit-{}.cpp", units.len());
        let text: String = share.iter().map(|path| format!("#include {path:?}\n")).collect();
        fs::write(workshop.join(&name), text)?;
        units.push(name);
    }
    let options = format!(
        "{OPTIONS} --threads {} -Xlinker -soname={LIBRARY} {} forwarders.cpp -ldl -o {LIBRARY}",
        units.len() + 1,
        units.join(" ")
    );
    let command = toolkit.nvcc_command().args(options.split(' '));
    let job = Job { grants: toolkit.grants(), ..Job::new(command, workshop, Limits::for_tools()) };
    let outcome = sandbox.run(job)?;
    if outcome.ending != Ending::Exited(0) {
        bail!(
            "{} cannot build cugrade's tracing library in the sandbox:\n{}\n\
             help: check that it builds a program by itself, or name another nvcc in CUGRADE_NVCC",
            toolkit.nvcc.display(),
            outcome.stderr.trim()
        );
    }
    Ok(())
}
