//! NVIDIA's compiler: finding it, fetching it, and building our shim against its headers.

mod arch;
mod install;
mod shim;

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use regex::Regex;

pub use arch::Arch;
pub use install::install;
pub use shim::Shim;

use crate::sandbox::{Command, Grants};

/// The parts of an installation that compiling reads. Its root may be a home folder or `/usr`,
/// so the root itself is never granted.
const PREFIX_PARTS: &[&str] =
    &["bin", "include", "lib", "lib64", "libexec", "nvvm", "targets", "compute-sanitizer"];

/// Lets the compilers' heaps grow in large steps and huge pages, which saves a tenth of a build.
const FEWER_PAGE_FAULTS: &str = "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=16777216:\
    glibc.malloc.mmap_threshold=33554432:glibc.malloc.trim_threshold=1073741824";

#[derive(Debug)]
pub struct Toolkit {
    pub nvcc: PathBuf,
    pub version: String,
    pub major: u32,
    /// The architectures it can target, oldest first.
    pub archs: Vec<Arch>,
    pub ptxas: PathBuf,
    /// NVIDIA's `libcudart`.
    pub runtime: PathBuf,
    host_compiler: PathBuf,
    library_folders: Vec<PathBuf>,
    prefixes: Vec<PathBuf>,
    /// Makes a compiler that was replaced in place another toolkit to the cache.
    _compiler_dates: [Option<SystemTime>; 2],
}

impl Toolkit {
    /// The first usable nvcc, or `None` if there is none and installing one would help.
    pub fn find() -> Result<Option<Toolkit>> {
        let host_compiler = find_host_compiler()?;
        if let Some(named) = env::var_os("CUGRADE_NVCC").filter(|name| !name.is_empty()) {
            let toolkit = which::which(&named)
                .map_err(|_| anyhow::anyhow!("it is not a program"))
                .and_then(|nvcc| Toolkit::inspect(&nvcc, &host_compiler));
            let context = || format!("cannot use {}, which CUGRADE_NVCC names", named.display());
            return toolkit.with_context(context).map(Some);
        }
        Ok(candidates()?.iter().find_map(|nvcc| Toolkit::inspect(nvcc, &host_compiler).ok()))
    }

    fn inspect(nvcc: &Path, host_compiler: &Path) -> Result<Toolkit> {
        // A dry run names the real installation, even when `nvcc` is a wrapper script.
        let nvcc = nvcc.canonicalize()?;
        let ask = |args: &[&str]| {
            let command = duct::cmd(&nvcc, args).stderr_to_stdout().stdin_null();
            command.env_remove("NVCC_PREPEND_FLAGS").env_remove("NVCC_APPEND_FLAGS").read()
        };
        let banner = ask(&["--version"]).context("it does not run")?;
        let release =
            Regex::new(r"V((\d+)\.\d+\.\d+)")?.captures(&banner).context("it is not nvcc")?;
        let (version, major) = (release[1].to_owned(), release[2].parse()?);
        if major < 12 {
            bail!("it is CUDA {version}, and cugrade needs CUDA 12 or later");
        }
        let ccbin = host_compiler.to_string_lossy();
        let plan = ask(&["--dryrun", "-ccbin", &ccbin, "-E", "-x", "cu", "/dev/null"])
            .context("it cannot use the host compiler")?;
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
        let mut archs: Vec<Arch> =
            ask(&["--list-gpu-code"])?.lines().flat_map(str::parse).collect();
        archs.sort();
        if archs.is_empty() {
            bail!("it lists no GPU architectures");
        }
        prefixes.extend(host_compiler.canonicalize()?.ancestors().nth(2).map(Path::to_owned));
        let host_compiler = host_compiler.to_owned();
        Ok(Toolkit {
            _compiler_dates: [&nvcc, &host_compiler]
                .map(|path| path.metadata().ok()?.modified().ok()),
            nvcc,
            version,
            major,
            archs,
            ptxas,
            runtime,
            host_compiler,
            library_folders,
            prefixes,
        })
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

    pub fn sanitizer(&self) -> Option<PathBuf> {
        // The one in `bin` is often only a script that starts the other.
        let places = ["compute-sanitizer/compute-sanitizer", "bin/compute-sanitizer"];
        self.prefixes
            .iter()
            .flat_map(|prefix| places.map(|place| prefix.join(place)))
            .find(|path| path.is_file())
    }

    pub fn nvcc_command(&self) -> Command {
        let beside_compiler = self.host_compiler.parent().unwrap_or(Path::new("/usr/bin"));
        Command::new(&self.nvcc)
            .args(["-ccbin".into(), self.host_compiler.to_string_lossy()])
            .env("PATH", format!("{}:/usr/bin:/bin", beside_compiler.display()))
            .env("LD_LIBRARY_PATH", search_path(&inherited_library_folders()))
            .env("GLIBC_TUNABLES", FEWER_PAGE_FAULTS)
    }

    /// `LD_LIBRARY_PATH` for a built program.
    pub fn library_path(&self, shim: &Shim) -> String {
        let own = [vec![shim.folder.clone()], self.library_folders.clone()].concat();
        search_path(&[own, inherited_library_folders()].concat())
    }

    pub fn grants(&self) -> Grants {
        let conda_sysroot = format!("{}-conda-linux-gnu", env::consts::ARCH);
        let parts = || PREFIX_PARTS.iter().copied().chain([conda_sysroot.as_str()]);
        let installed =
            self.prefixes.iter().flat_map(|prefix| parts().map(|part| prefix.join(part)));
        // Debian's packages keep nvcc's profile in /etc.
        let single =
            [&self.nvcc, &self.host_compiler, &self.runtime, Path::new("/etc/nvcc.profile")];
        let readable =
            installed.chain(single.map(Path::to_owned)).chain(inherited_library_folders());
        Grants { readable: readable.filter(|path| path.exists()).collect(), devices: Vec::new() }
    }
}

fn candidates() -> Result<Vec<PathBuf>> {
    let mut homes: Vec<PathBuf> =
        ["CUDA_HOME", "CUDA_PATH"].iter().filter_map(env::var_os).map(PathBuf::from).collect();
    homes.extend(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from));
    let mut versioned: Vec<PathBuf> = (fs::read_dir("/usr/local").into_iter().flatten().flatten())
        .filter(|entry| entry.file_name().to_string_lossy().starts_with("cuda-"))
        .map(|entry| entry.path())
        .collect();
    versioned.sort();
    homes.extend(versioned.into_iter().rev());
    homes.push(install::home()?);
    let on_path = which::which_all("nvcc").into_iter().flatten();
    Ok(on_path.chain(homes.iter().map(|home| home.join("bin/nvcc"))).collect())
}

fn find_host_compiler() -> Result<PathBuf> {
    if let Some(named) = env::var_os("NVCC_CCBIN").filter(|name| !name.is_empty()) {
        let found = which::which(&named).or_else(|_| which::which(Path::new(&named).join("g++")));
        return found.with_context(|| format!("NVCC_CCBIN names {}", named.display()));
    }
    // ccache would need its own cache inside the sandbox.
    let is_ccache = |path: &PathBuf| path.canonicalize().is_ok_and(|real| real.ends_with("ccache"));
    let on_path = which::which_all("g++").into_iter().flatten().find(|path| !is_ccache(path));
    on_path.or_else(|| which::which(env::var_os("CXX")?).ok()).context(
        "nvcc needs a C++ compiler, and g++ is not on PATH\n\
         help: install it (on Debian or Ubuntu, `sudo apt install g++`), or name one in NVCC_CCBIN",
    )
}

/// Clusters and containers find the driver and `libstdc++` this way. The entries become readable
/// in the sandbox, so anything that is not plainly a library folder is dropped.
fn inherited_library_folders() -> Vec<PathBuf> {
    let is_library_folder = |folder: &PathBuf| {
        let named_so =
            |name: &std::ffi::OsStr| ["lib", "lib64", "compat"].iter().any(|usual| name == *usual);
        folder.is_absolute() && folder.is_dir() && folder.iter().rev().take(2).any(named_so)
    };
    let path = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    env::split_paths(&path).filter(is_library_folder).collect()
}

fn search_path(folders: &[PathBuf]) -> String {
    folders.iter().map(|folder| folder.to_string_lossy()).collect::<Vec<_>>().join(":")
}
