//! NVIDIA's compiler: finding it, fetching it, and calling it.

mod choice;
mod install;
mod search;
mod version;

use std::env;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use regex::Regex;

use super::arch::Arch;
pub use choice::{Consent, Requirements, choose};
pub use install::can_fetch;
pub use version::Version;

use crate::sandbox::{Command, Grants};
use crate::util::cache::Key;
use crate::util::scratch;

/// The parts of an installation that compiling reads. Its root may be a home folder or `/usr`,
/// so the root itself is never granted.
const PREFIX_PARTS: &[&str] =
    &["bin", "include", "lib", "lib64", "libexec", "nvvm", "targets", "compute-sanitizer"];

/// Lets the compilers' heaps grow in large steps and huge pages, which saves a tenth of a build.
const FEWER_PAGE_FAULTS: &str = "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=16777216:\
    glibc.malloc.mmap_threshold=33554432:glibc.malloc.trim_threshold=1073741824";

/// Where x86-64 and ARM64 differ by default, host code follows x86-64, so that grades agree.
const SAME_ON_EVERY_PROCESSOR: &[&str] = match cfg!(target_arch = "x86_64") {
    true => &[],
    false => &["-Xcompiler", "-fsigned-char,-ffp-contract=off"],
};

/// What is known of a toolkit before it is fetched or tried.
pub struct Release {
    pub version: Version,
    pub oldest_arch: Arch,
}

/// An nvcc that runs. It may yet lack a host compiler that suits it.
struct Nvcc {
    path: PathBuf,
    version: Version,
    archs: Vec<Arch>,
}

impl Nvcc {
    fn inspect(path: &Path) -> Result<Nvcc> {
        let path = path.canonicalize()?;
        require_usable_place(&path)?;
        let banner = ask(&path, &["--version"]).context("it does not run")?;
        let found = Regex::new(r"V(\d+\.\d+\.\d+)")?.captures(&banner);
        let version: Version =
            found.and_then(|found| found[1].parse().ok()).context("it is not nvcc")?;
        if version.major() < 12 {
            bail!("it is CUDA {version}, and cugrade needs CUDA 12 or later");
        }
        let mut archs: Vec<Arch> =
            ask(&path, &["--list-gpu-code"])?.lines().flat_map(str::parse).collect();
        archs.sort();
        if archs.is_empty() {
            bail!("it lists no GPU architectures");
        }
        Ok(Nvcc { path, version, archs })
    }

    fn release(&self) -> Release {
        Release { version: self.version.clone(), oldest_arch: self.archs[0] }
    }
}

/// nvcc puts its own folder into shell commands and search paths, where these marks have a meaning.
fn require_usable_place(path: &Path) -> Result<()> {
    if let Some(mark) = path.to_string_lossy().chars().find(|&mark| ":;$\"`".contains(mark)) {
        bail!(
            "nvcc cannot work in a folder with `{mark}` in its path; move it, or for one that \
             cugrade fetches, set CUGRADE_CACHE_DIR to a folder with a plainer path"
        );
    }
    Ok(())
}

fn ask(nvcc: &Path, args: &[&str]) -> Result<String> {
    // Even a dry run makes files, and leaves them if we are interrupted.
    let folder = scratch::folder("nvcc")?;
    let command =
        duct::cmd(nvcc, args).env("TMPDIR", folder.path()).stderr_to_stdout().stdin_null();
    let settings = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN"];
    Ok(settings.into_iter().fold(command, |command, name| command.env_remove(name)).read()?)
}

/// An nvcc with its host compiler and its libraries.
#[derive(Debug)]
pub struct Toolkit {
    pub nvcc: PathBuf,
    pub version: Version,
    /// The architectures it can target, oldest first.
    pub archs: Vec<Arch>,
    pub ptxas: PathBuf,
    /// NVIDIA's `libcudart`.
    pub runtime: PathBuf,
    /// Absent if nvcc chooses its own.
    pub host_compiler: Option<PathBuf>,
    pub library_folders: Vec<PathBuf>,
    prefixes: Vec<PathBuf>,
    /// Makes a compiler that was replaced in place another toolkit to the cache.
    compiler_dates: [Option<(i64, i64)>; 2],
}

impl Toolkit {
    /// Changes whenever a build with this toolkit could.
    pub fn key(&self) -> Key {
        let Toolkit {
            nvcc,
            version,
            archs,
            ptxas,
            runtime,
            host_compiler,
            library_folders,
            prefixes,
            compiler_dates,
        } = self;
        let programs = [nvcc, ptxas, runtime].into_iter().chain(host_compiler);
        let programs: Vec<_> = programs.map(|path| path.as_os_str()).collect();
        let folders = [library_folders, prefixes]
            .map(|paths| paths.iter().map(|path| path.as_os_str()).collect::<Vec<_>>());
        let archs: Vec<u32> = archs.iter().map(|arch| arch.0).collect();
        Key::of((programs, folders, version.to_string(), archs, compiler_dates))
    }

    fn assemble(nvcc: &Nvcc, host_compiler: Option<&Path>) -> Result<Toolkit> {
        let (Nvcc { path: nvcc, version, archs }, major) = (nvcc, nvcc.version.major());
        // A dry run names the real installation, even when `nvcc` is a wrapper script.
        let ccbin = host_compiler.map(|path| format!("-ccbin={}", path.display()));
        let args = ["--dryrun", "-E", "-x", "cu", "/dev/null"].into_iter().chain(ccbin.as_deref());
        let plan =
            ask(nvcc, &args.collect::<Vec<_>>()).context("it cannot use the host compiler")?;
        let variable = |name: &str| {
            let value = plan.lines().find_map(|line| line.strip_prefix(&format!("#$ {name}=")));
            Path::new(value?.trim()).canonicalize().ok()
        };
        let bin = variable("_HERE_").context("its dry run does not name its folder")?;
        let mut prefixes: Vec<PathBuf> = [bin.parent(), nvcc.ancestors().nth(2)]
            .into_iter()
            .flatten()
            .map(Path::to_owned)
            .chain(variable("TOP"))
            .collect();
        prefixes.dedup();

        let target = format!("targets/{}-linux/lib", env::consts::ARCH);
        let multiarch = format!("lib/{}-linux-gnu", env::consts::ARCH);
        let parts = ["lib64", "lib", &target, "targets/sbsa-linux/lib", &multiarch];
        let library_folders: Vec<PathBuf> = prefixes
            .iter()
            .flat_map(|prefix| parts.map(|part| prefix.join(part)))
            .filter(|folder| folder.is_dir())
            .collect();
        let runtime = library_folders
            .iter()
            .find_map(|folder| folder.join(format!("libcudart.so.{major}")).canonicalize().ok())
            .with_context(|| format!("its installation has no libcudart.so.{major}"))?;
        let ptxas = prefixes
            .iter()
            .find_map(|prefix| prefix.join("bin/ptxas").canonicalize().ok())
            .context("its installation has no ptxas")?;
        let host_prefix = host_compiler
            .and_then(|path| path.canonicalize().ok()?.ancestors().nth(2).map(Path::to_owned));
        prefixes.extend(host_prefix);
        Ok(Toolkit {
            compiler_dates: [modified(nvcc), host_compiler.and_then(modified)],
            nvcc: nvcc.clone(),
            version: version.clone(),
            archs: archs.clone(),
            ptxas,
            runtime,
            host_compiler: host_compiler.map(Path::to_owned),
            library_folders,
            prefixes,
        })
    }

    pub fn release(&self) -> Release {
        Release { version: self.version.clone(), oldest_arch: self.archs[0] }
    }

    /// The oldest architecture it can target that is no older than `arch`.
    pub fn at_least(&self, arch: Arch) -> Option<Arch> {
        self.archs.iter().copied().find(|&supported| supported >= arch)
    }

    /// The file of one of NVIDIA's libraries, such as `cublas`. pip installs no plain `.so` links.
    pub fn library(&self, name: &str) -> Option<PathBuf> {
        let stem = format!("lib{name}.so");
        let stubs = self.library_folders.iter().map(|folder| folder.join("stubs"));
        self.library_folders.iter().cloned().chain(stubs).find_map(|folder| {
            let files = fs::read_dir(folder).ok()?.flatten();
            let matching =
                files.filter(|file| file.file_name().to_string_lossy().starts_with(&stem));
            matching.map(|file| file.path()).min()
        })
    }

    /// What a build script may look for in an installation, each with its usual path there.
    pub fn parts(&self) -> impl Iterator<Item = (String, PathBuf)> {
        let in_prefixes = |name: &str| {
            self.prefixes.iter().map(move |prefix| prefix.join(name)).collect::<Vec<_>>()
        };
        let beside_libraries =
            self.library_folders.iter().map(|folder| folder.with_file_name("include"));
        let mut headers = in_prefixes("include").into_iter().chain(beside_libraries);
        let headers = headers.find(|folder| folder.join("cuda_runtime.h").exists());
        let folders = [
            ("include", headers),
            ("nvvm", in_prefixes("nvvm").into_iter().find(|path| path.exists())),
        ];
        let folders = folders.into_iter().filter_map(|(name, path)| Some((name.to_owned(), path?)));
        let stubs = self.library_folders.iter().map(|folder| folder.join("stubs"));
        let files = self
            .library_folders
            .iter()
            .cloned()
            .chain(stubs)
            .flat_map(fs::read_dir)
            .flatten()
            .flatten();
        let libraries = files.filter_map(|file| {
            let name = file.file_name().into_string().ok()?;
            // pip installs no plain `.so` links.
            let name =
                name.split_once(".so.").map_or(name.clone(), |(stem, _)| format!("{stem}.so"));
            ["libcu", "libnv", "libnpp"]
                .iter()
                .any(|start| name.starts_with(start))
                .then(|| (format!("lib64/{name}"), file.path()))
        });
        folders.chain(libraries)
    }

    pub fn sanitizer(&self) -> Option<PathBuf> {
        // The one in `bin` is often only a script that starts the other.
        let places = ["compute-sanitizer/compute-sanitizer", "bin/compute-sanitizer"];
        self.prefixes
            .iter()
            .flat_map(|prefix| places.map(|place| prefix.join(place)))
            .find(|path| path.is_file())
    }

    pub fn nvcc_command(&self) -> Command {
        let host_compiler = self.host_compiler.as_deref();
        let beside_compiler = host_compiler.and_then(Path::parent).unwrap_or(Path::new("/usr/bin"));
        Command::new(&self.nvcc)
            .args(host_compiler.iter().flat_map(|path| ["-ccbin".into(), path.to_string_lossy()]))
            .args(SAME_ON_EVERY_PROCESSOR.iter().copied())
            .env("PATH", format!("{}:/usr/bin:/bin", beside_compiler.display()))
            .env("LD_LIBRARY_PATH", search_path(&inherited_library_folders()))
            .env("GLIBC_TUNABLES", FEWER_PAGE_FAULTS)
    }

    /// `LD_LIBRARY_PATH` for a built program.
    pub fn library_path(&self, shim_folder: &Path, program_folder: &Path) -> String {
        let own = [
            vec![shim_folder.to_owned()],
            self.library_folders.clone(),
            vec![program_folder.to_owned()],
        ]
        .concat();
        search_path(&[own, inherited_library_folders()].concat())
    }

    pub fn grants(&self) -> Grants {
        let conda_sysroot = format!("{}-conda-linux-gnu", env::consts::ARCH);
        let parts = || PREFIX_PARTS.iter().copied().chain([conda_sysroot.as_str()]);
        let installed =
            self.prefixes.iter().flat_map(|prefix| parts().map(|part| prefix.join(part)));
        // Debian's packages keep nvcc's profile in /etc.
        let single = [&self.nvcc, &self.runtime, Path::new("/etc/nvcc.profile")]
            .into_iter()
            .chain(self.host_compiler.as_deref());
        let readable =
            installed.chain(single.map(Path::to_owned)).chain(inherited_library_folders());
        Grants { readable: readable.filter(|path| path.exists()).collect(), devices: Vec::new() }
    }
}

/// When a file was last changed, in seconds and nanoseconds.
fn modified(path: &Path) -> Option<(i64, i64)> {
    path.metadata().ok().map(|file| (file.mtime(), file.mtime_nsec()))
}

/// Clusters and containers find the driver and `libstdc++` this way. The entries become readable
/// in the sandbox, so anything that is not plainly a library folder is dropped. The driver's folder
/// can have any name, such as Colab's `lib64-nvidia` and Apptainer's `libs`.
fn inherited_library_folders() -> Vec<PathBuf> {
    let is_library_folder = |folder: &PathBuf| {
        let named_so =
            |name: &std::ffi::OsStr| ["lib", "lib64", "compat"].iter().any(|usual| name == *usual);
        let holds_driver = || folder.join("libcuda.so.1").exists();
        folder.is_absolute()
            && folder.is_dir()
            && (folder.iter().rev().take(2).any(named_so) || holds_driver())
    };
    let path = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    env::split_paths(&path).filter(is_library_folder).collect()
}

fn search_path(folders: &[PathBuf]) -> String {
    folders.iter().map(|folder| folder.to_string_lossy()).collect::<Vec<_>>().join(":")
}
