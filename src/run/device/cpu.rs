//! The grader's side of the CPU device: it starts one beside each program.

use std::fs::File;
use std::io;
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;

use anyhow::{Result, bail};
use rustix::fs::{FallocateFlags, MemfdFlags, SealFlags, fallocate, fcntl_add_seals, memfd_create};

use super::launch::file_holding;
use super::{Device, Mode, Request, Turn};
use crate::cuda::arch::Arch;
use crate::emulator;
use crate::evidence::{DeviceInfo, DeviceKind, MAX_DEVICES, Search, Unobserved};
use crate::sandbox::resources::Ulimit;
use crate::sandbox::{Command, Descriptor, Holder, Job};
use crate::shim::protocol;

pub struct Cpu;

/// The device memory of a main run. The device keeps its answers at the end of it, for the runs
/// of the host alone.
#[derive(Default)]
pub struct KeptAnswers(OnceLock<File>);

impl KeptAnswers {
    fn memory(&self) -> io::Result<File> {
        match self.0.get() {
            Some(memory) => memory.try_clone(),
            None => new_memory().and_then(|new| self.0.get_or_init(|| new).try_clone()),
        }
    }

    /// Frees what a run has left before the answers, so that the next one finds zeros there.
    pub(super) fn clear_the_rest(&self) -> io::Result<()> {
        let how = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        let bytes = emulator::ANSWERS.start - protocol::MEMORY_BASE;
        Ok(self.0.get().map_or(Ok(()), |memory| fallocate(memory, how, 0, bytes))?)
    }
}

fn new_memory() -> io::Result<File> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let memory = File::from(memfd_create("device", flags)?);
    memory.set_len(protocol::MEMORY_BYTES)?;
    fcntl_add_seals(&memory, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    Ok(memory)
}

impl Device for Cpu {
    fn info(&self) -> DeviceInfo {
        DeviceInfo { kind: DeviceKind::Cpu, name: protocol::CPU_DEVICE_NAME.to_owned() }
    }

    fn arch(&self) -> Option<Arch> {
        None
    }

    fn max_devices(&self) -> usize {
        MAX_DEVICES
    }

    fn equip(&self, job: &mut Job, request: &Request) -> Result<Option<Turn<'_>>> {
        let build = request.build;
        if let Some(what) = build.untraced_library_use() {
            bail!(Unobserved::Unsupported(format!(
                "the CPU device does not support NVIDIA's {what}; this needs a GPU"
            )));
        }
        Ulimit::FILE_SIZE.require(protocol::MEMORY_BYTES)?;
        // The program maps the device's memory twice, and needs room for its own.
        Ulimit::ADDRESS_SPACE.require(3 * protocol::MEMORY_BYTES)?;
        let is_main = matches!(request.mode, Mode::Inspected | Mode::Previewed);
        let filling = if let Mode::Filled(filling) = request.mode { Some(filling) } else { None };
        let is_host_alone = filling.is_some_and(|filling| filling.search == Search::HostAlone);
        let answers = request.answers.filter(|_| is_main || is_host_alone);
        let memory = answers.map_or_else(new_memory, KeptAnswers::memory)?;

        let kernels =
            build.kernels.iter().map(|kernel| (kernel.symbol.clone(), kernel.clone())).collect();
        let profiles = matches!(request.mode, Mode::Inspected | Mode::Profiled | Mode::Previewed);
        let contents = emulator::Settings {
            arch: build.arch,
            devices: request.devices,
            models_one_card: request.limits.devices.is_none(),
            kernels,
            seconds: request.limits.seconds.get(),
            memory_limit: request.limits.device_memory_bytes(),
            inspects: is_main || (filling.is_some() && !is_host_alone),
            keeps_answers: is_main && answers.is_some(),
            card: request.card.name.clone(),
            profiles,
            follows_values: (profiles && request.follows_values)
                || request.mode == Mode::Attributed,
            is_for_advice: matches!(
                request.mode,
                Mode::Previewed | Mode::Attributed | Mode::Traced(_)
            ),
            question: match request.mode {
                Mode::Traced(question) if question.ticks > 0 => Some(question.clone()),
                _ => None,
            },
            check_budget: request.limits.check_budget.get(),
            is_twin: request.is_twin,
            launch_costs: match request.mode {
                Mode::Forecast(costs) => Some(costs.to_vec()),
                _ => None,
            },
            native: emulator::compile::Policy::from_environment()?,
            filling: filling.cloned(),
            map: request.program.map.clone(),
            experiments: request.experiments(),
            built_modules: request.program.modules.clone(),
        };
        let settings = file_holding(&serde_json::to_vec(&contents)?)?;

        let (program_end, device_end) = UnixStream::pair()?;
        job.descriptors.extend([
            Descriptor::new(Holder::Command, protocol::CALLS_FD, program_end),
            Descriptor::new(Holder::Companion, emulator::DEVICE_SOCKET_FD, device_end),
            Descriptor::new(Holder::Both, protocol::MEMORY_FD, memory),
            Descriptor::new(Holder::Companion, emulator::SETTINGS_FD, settings),
        ]);
        job.command.env.insert(protocol::ENV_CPU_DEVICE.to_owned(), "1".to_owned());
        job.companion = Some(Command::new(std::env::current_exe()?).args([emulator::SUBCOMMAND]));
        Ok(None)
    }

    fn remedy(&self) -> &'static str {
        "run `cugrade doctor`, and try another sandbox with `--sandbox`"
    }
}
