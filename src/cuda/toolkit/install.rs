//! Fetches NVIDIA's compiler into the cache with pip, and its larger libraries when they are needed.

use std::env;
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use super::{Arch, Release, Toolkit, Version};
use crate::evidence::Unobserved;
use crate::util::cache;

const LICENCE: &str =
    "It is NVIDIA's software, under NVIDIA's licence: https://docs.nvidia.com/cuda/eula/";

/// Some packages, after the platform tag that their wheels carry. An old pip does not know that the
/// newer tags suit this machine, and can be told only one tag at a time.
type Packages = (&'static str, &'static str);

/// The libraries that are fetched only for a program that needs them, with their sizes in
/// megabytes. They suit every toolkit of CUDA 13.
const OPTIONAL: [(&str, Packages, u32); 2] = [
    ("cublas", ("manylinux_2_27", "nvidia-cublas==13.1.0.3"), 600),
    ("cufft", ("manylinux2014", "nvidia-cufft==12.0.0.61"), 290),
];

/// One of the toolkits that cugrade can fetch.
pub(super) struct Pinned {
    version: &'static str,
    packages: [Packages; 3],
}

/// In the order in which they are tried. The second is for a glibc or g++ too new for the first.
pub(super) const PINNED: [Pinned; 2] = [
    Pinned {
        version: "13.0.88",
        packages: [
            (
                "manylinux2014",
                "nvidia-cuda-nvcc==13.0.88 nvidia-cuda-crt==13.0.88 nvidia-nvvm==13.0.88 \
                 nvidia-cuda-runtime==13.0.96 nvidia-cuda-cccl==13.0.85 \
                 nvidia-cuda-profiler-api==13.0.85",
            ),
            ("manylinux_2_25", "nvidia-cuda-sanitizer-api==13.0.85"),
            ("manylinux_2_27", "nvidia-curand==10.4.0.35"),
        ],
    },
    Pinned {
        version: "13.5.37",
        packages: [
            (
                "manylinux2014",
                "nvidia-cuda-nvcc==13.5.37 nvidia-cuda-crt==13.5.37 nvidia-nvvm==13.5.37 \
                 nvidia-cuda-runtime==13.5.37 nvidia-cuda-cccl==13.3.5.0.6 \
                 nvidia-cuda-profiler-api==13.5.25",
            ),
            ("manylinux_2_25", "nvidia-cuda-sanitizer-api==13.5.25"),
            ("manylinux_2_27", "nvidia-curand==10.4.5.25"),
        ],
    },
];

pub fn can_fetch(wanted: &Version) -> bool {
    PINNED.iter().any(|pinned| pinned.release().version.satisfies(wanted))
}

/// A toolkit that is not yet in its place in the cache. Dropping it removes it.
pub(super) struct Download(TempDir);

/// Makes other cugrades wait, so that a toolkit is fetched once.
pub(super) fn lock() -> Result<File> {
    let cache = cache::folder()?;
    let lock = fs::create_dir_all(&cache)
        .and_then(|()| File::create(cache.join("install.lock")))
        .with_context(|| {
        format!("cannot write to {}; set CUGRADE_CACHE_DIR", cache.display())
    })?;
    // Some network file systems cannot lock. A toolkit is renamed into place, so that is safe.
    let _ = lock.lock();
    Ok(lock)
}

impl Pinned {
    pub fn release(&self) -> Release {
        let version = self.version.parse().expect("pinned versions are valid");
        Release { version, oldest_arch: Arch::default() }
    }

    /// The toolkit's folder in the cache.
    pub fn home(&self) -> Result<PathBuf> {
        Ok(cache::folder()?.join(format!("cuda-{}", self.version)))
    }

    pub fn download(&self) -> Result<Download> {
        super::require_usable_place(&cache::folder()?.canonicalize()?)?;
        let python = python_with_pip()?;
        eprintln!(
            "Fetching NVIDIA's CUDA {} compiler into {} (about 400 MB on disk).\n{LICENCE}",
            self.version,
            self.home()?.display()
        );
        let download = Download::of(&python, &self.packages)?.context(
            "pip could not fetch the compiler, for the reason that it gave above\n\
             help: if this machine is offline, fetch it on one that is not, and share the \
             cache with CUGRADE_CACHE_DIR; or name an installed nvcc in CUGRADE_NVCC",
        )?;
        // nvcc's profile looks in lib64, and the packages install to lib.
        std::os::unix::fs::symlink("lib", download.root().join("lib64"))?;
        Ok(download)
    }
}

impl Toolkit {
    /// Adds an optional library to a toolkit that cugrade fetched. It does nothing for any other
    /// toolkit or name.
    pub fn fetch_library(&self, name: &str) -> Result<()> {
        // After one failure, the rest of a class need not wait for the network again.
        static HAS_FAILED: AtomicBool = AtomicBool::new(false);
        let is_ours =
            |home: &PathBuf| home.canonicalize().is_ok_and(|home| self.nvcc.starts_with(home));
        let home = PINNED.iter().flat_map(Pinned::home).find(is_ours);
        let known = OPTIONAL.iter().find(|(known, ..)| *known == name);
        let (Some(home), Some(&(_, package, megabytes))) = (home, known) else { return Ok(()) };
        let header = Path::new("include").join(format!("{name}.h"));
        let is_missing = || !home.join(&header).exists();
        let _lock = is_missing().then(lock).transpose()?;
        if !is_missing() {
            return Ok(());
        }
        let fetched = (!HAS_FAILED.load(Relaxed)).then(|| {
            eprintln!("A program needs lib{name}, so it is being fetched ({megabytes} MB on disk).\n{LICENCE}");
            Download::of(&python_with_pip()?, &[package])
        });
        let Some(download) = fetched.transpose()?.flatten() else {
            HAS_FAILED.store(true, Relaxed);
            bail!(Unobserved::Failed(format!(
                "the program needs NVIDIA's lib{name}, and pip could not fetch it; try again with a \
                 network, or name the nvcc of a full CUDA Toolkit in CUGRADE_NVCC"
            )));
        };
        let entries = walkdir::WalkDir::new(download.root()).into_iter().flatten();
        let files = entries.filter(|entry| entry.file_type().is_file());
        let mut names: Vec<PathBuf> = files
            .filter_map(|file| Some(file.path().strip_prefix(download.root()).ok()?.to_owned()))
            .collect();
        // That header is the sign that all the rest is there.
        names.sort_by_key(|name| *name == header);
        for name in names {
            fs::rename(download.root().join(&name), home.join(&name))
                .with_context(|| format!("cannot add {} to {}", name.display(), home.display()))?;
        }
        Ok(())
    }
}

impl Download {
    /// Gives `None` if pip failed, which then has said why.
    fn of(python: &Path, packages: &[Packages]) -> Result<Option<Download>> {
        let folder = tempfile::Builder::new().prefix("download-").tempdir_in(cache::folder()?)?;
        for (tag, packages) in packages {
            let args = format!(
                "-m pip download --quiet --no-deps --only-binary=:all: --dest wheels \
                 --platform {tag}_{} {packages}",
                env::consts::ARCH
            );
            let pip = duct::cmd(python, args.split(' '))
                .dir(folder.path())
                .env("PIP_DISABLE_PIP_VERSION_CHECK", "1")
                .stdin_null()
                .stdout_to_stderr();
            if pip.run().is_err() {
                return Ok(None);
            }
        }
        Download(folder).unpacked().map(Some)
    }

    fn unpacked(self) -> Result<Download> {
        for wheel in fs::read_dir(self.0.path().join("wheels"))? {
            let wheel = wheel?.path();
            zip::ZipArchive::new(File::open(&wheel)?)
                .and_then(|mut archive| archive.extract(self.0.path()))
                .with_context(|| format!("cannot unpack {}", wheel.display()))?;
            fs::remove_file(wheel)?;
        }
        open_to_everyone(&self.root())?;
        Ok(self)
    }

    pub fn root(&self) -> PathBuf {
        self.0.path().join("nvidia/cu13")
    }

    pub fn keep_at(self, home: &Path) -> Result<()> {
        let _ = fs::remove_dir_all(home);
        fs::rename(self.root(), home).with_context(|| format!("cannot create {}", home.display()))
    }
}

/// Unpacking leaves the folders and programs to their owner alone, but a course may share one cache.
fn open_to_everyone(root: &Path) -> Result<()> {
    for entry in walkdir::WalkDir::new(root) {
        let entry = entry?;
        let is_executable = entry.path().metadata()?.mode() & 0o100 != 0;
        let mode = if is_executable { 0o755 } else { 0o644 };
        fs::set_permissions(entry.path(), fs::Permissions::from_mode(mode))?;
    }
    Ok(())
}

/// If pip installed cugrade, its Python is beside it, even when that is not on PATH.
fn python_with_pip() -> Result<PathBuf> {
    let beside = env::current_exe()?.with_file_name("python3");
    let has_pip = |python: &PathBuf| {
        let ask = duct::cmd!(python, "-m", "pip", "--version").dir("/");
        ask.stdin_null().stdout_null().stderr_null().run().is_ok()
    };
    std::iter::once(beside)
        .chain(which::which_all("python3").into_iter().flatten())
        .find(has_pip)
        .context(
            "pip fetches the compiler, and `python3 -m pip --version` does not work\n\
         help: install pip (on Debian or Ubuntu, `sudo apt install python3-pip`)",
        )
}
