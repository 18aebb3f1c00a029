//! Fetches NVIDIA's compiler into the cache with pip.

use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::cache;

const VERSION: &str = "13.0.88";

const PACKAGES: &[&str] = &[
    "nvidia-cuda-nvcc==13.0.88",
    "nvidia-cuda-crt==13.0.88",
    "nvidia-nvvm==13.0.88",
    "nvidia-cuda-runtime==13.0.96",
    "nvidia-cuda-cccl==13.0.85",
    "nvidia-cuda-profiler-api==13.0.85",
    "nvidia-cuda-sanitizer-api==13.0.85",
    "nvidia-curand==10.4.0.35",
];

/// Where the fetched toolkit is, or would be.
pub(super) fn home() -> Result<PathBuf> {
    Ok(cache::folder()?.join(format!("cuda-{VERSION}")))
}

pub fn install() -> Result<()> {
    let (cache, home) = (cache::folder()?, home()?);
    let lock = fs::create_dir_all(&cache)
        .and_then(|()| File::create(cache.join("install.lock")))
        .with_context(|| {
        format!("cannot write to {}; set CUGRADE_CACHE_DIR", cache.display())
    })?;
    // Some network file systems cannot lock. The rename below is safe without it.
    let _ = lock.lock();
    if home.join("bin/nvcc").exists() {
        return Ok(());
    }
    eprintln!(
        "Fetching NVIDIA's CUDA {VERSION} compiler into {} (400 MB on disk).\n\
         It is NVIDIA's software, under NVIDIA's licence: https://docs.nvidia.com/cuda/eula/",
        home.display()
    );
    let download = tempfile::Builder::new().prefix("download-").tempdir_in(&cache)?;
    let options = "-m pip install --no-deps --no-compile --only-binary=:all: --target .";
    duct::cmd("python3", options.split(' ').chain(PACKAGES.iter().copied()))
        .dir(download.path())
        .env("PIP_ROOT_USER_ACTION", "ignore")
        .env("PIP_DISABLE_PIP_VERSION_CHECK", "1")
        .env("PIP_USER", "0")
        .stdin_null()
        .stdout_to_stderr()
        .run()
        .ok()
        .context(
            "pip could not fetch the compiler\n\
             help: check the network, and that `python3 -m pip --version` works (on Debian or \
             Ubuntu, `sudo apt install python3-pip`)",
        )?;
    let fetched = download.path().join("nvidia/cu13");
    // nvcc's profile looks in lib64, and the packages install to lib.
    std::os::unix::fs::symlink("lib", fetched.join("lib64"))?;
    let _ = fs::remove_dir_all(&home);
    fs::rename(fetched, &home).with_context(|| format!("cannot create {}", home.display()))
}
