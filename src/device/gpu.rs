//! A real GPU, found by asking the driver, so that it is the one a program would get.

use std::ffi::{CStr, c_char, c_int};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use libloading::Library;

use super::{Device, Request};
use crate::evidence::{DeviceInfo, DeviceKind};
use crate::sandbox::Job;
use crate::toolkit::{Arch, Toolkit};

/// What the driver reads besides its libraries. The last is WSL2's.
const DRIVER_PATHS: &[&str] = &["/sys/bus/pci", "/sys/devices", "/sys/module", "/usr/lib/wsl"];

#[derive(Debug)]
pub struct Gpu {
    name: String,
    arch: Arch,
    /// The newest CUDA that the driver supports, as 13000 for 13.0.
    driver_version: u32,
    driver_folder: Option<PathBuf>,
}

impl Gpu {
    /// The first GPU that `CUDA_VISIBLE_DEVICES` allows.
    pub fn find() -> Result<Gpu> {
        const CAPABILITY_MAJOR: c_int = 75;
        const CAPABILITY_MINOR: c_int = 76;
        // SAFETY: this is NVIDIA's driver, whose initialisers are safe to run in any process.
        let driver = unsafe { Library::new("libcuda.so.1") };
        // The driver starts threads, so it must never be unloaded.
        let driver = Box::leak(Box::new(driver.ok().context("no NVIDIA driver is installed")?));
        let (mut device, mut major, mut minor, mut version) = (0, 0, 0, 0);
        let mut name = [0_u8; 256];
        macro_rules! call {
            ($function:literal($($argument:expr => $kind:ty),*)) => {{
                // SAFETY: the types are those in cuda.h, and each pointer is to a live local.
                let status = unsafe {
                    driver.get::<unsafe extern "C" fn($($kind),*) -> c_int>($function)?($($argument),*)
                };
                match status {
                    0 => {}
                    100 => bail!("the NVIDIA driver sees no GPU"),
                    _ => bail!("the NVIDIA driver failed in {} with error {status}", $function),
                }
            }};
        }
        call!("cuInit"(0 => u32));
        call!("cuDriverGetVersion"(&mut version => *mut u32));
        call!("cuDeviceGet"(&mut device => *mut c_int, 0 => c_int));
        call!("cuDeviceGetName"(name.as_mut_ptr().cast() => *mut c_char, 255 => c_int, device => c_int));
        for (value, attribute) in [(&mut major, CAPABILITY_MAJOR), (&mut minor, CAPABILITY_MINOR)] {
            call!("cuDeviceGetAttribute"(value => *mut u32, attribute => c_int, device => c_int));
        }
        Ok(Gpu {
            name: CStr::from_bytes_until_nul(&name)?.to_string_lossy().into_owned(),
            arch: Arch(major * 10 + minor),
            driver_version: version,
            driver_folder: loaded_driver_folder(),
        })
    }

    /// Fails, with a remedy, if programs from this toolkit cannot run on this GPU.
    pub fn check_fit(&self, toolkit: &Toolkit) -> Result<()> {
        let (name, version) = (&self.name, &toolkit.version);
        if toolkit.archs.first().is_some_and(|&oldest| self.arch < oldest) {
            bail!(
                "CUDA {version} cannot build for the {name} ({}); name a CUDA 12 nvcc in CUGRADE_NVCC",
                self.arch
            );
        }
        let newest = self.driver_version / 1000;
        if newest < toolkit.major {
            bail!(
                "the driver of the {name} is too old for CUDA {version}; update it, or name a \
                 CUDA {newest} nvcc in CUGRADE_NVCC"
            );
        }
        Ok(())
    }
}

fn loaded_driver_folder() -> Option<PathBuf> {
    let maps = fs::read_to_string("/proc/self/maps").ok()?;
    let line = maps.lines().find(|line| line.contains("/libcuda.so"))?;
    Some(Path::new(&line[line.find('/')?..]).parent()?.to_owned())
}

impl std::fmt::Display for Gpu {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (major, minor) = (self.driver_version / 1000, self.driver_version % 1000 / 10);
        write!(formatter, "{} ({}), with a driver for CUDA {major}.{minor}", self.name, self.arch)
    }
}

impl Device for Gpu {
    fn info(&self) -> DeviceInfo {
        DeviceInfo { kind: DeviceKind::Gpu, name: self.name.clone() }
    }

    fn arch(&self) -> Option<Arch> {
        Some(self.arch)
    }

    fn equip(&self, job: &mut Job, _: &Request) -> Result<()> {
        let is_gpu_node = |path: &PathBuf| {
            path.to_string_lossy().starts_with("/dev/nvidia") || path.ends_with("dxg")
        };
        let nodes = fs::read_dir("/dev")?.flatten().map(|entry| entry.path());
        job.grants.devices.extend(nodes.filter(is_gpu_node));
        job.grants
            .readable
            .extend(DRIVER_PATHS.iter().map(PathBuf::from).chain(self.driver_folder.clone()));
        // Slurm chooses the card through these.
        for name in ["CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"] {
            job.command.env.extend(std::env::var(name).map(|value| (name.to_owned(), value)));
        }
        Ok(())
    }

    fn remedy(&self) -> &'static str {
        "check that a CUDA program runs here outside cugrade, and that you can open /dev/nvidia*; \
         then try the other sandbox with `--sandbox`, or `--device cpu`"
    }
}
