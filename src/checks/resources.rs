//! Each kernel stays within limits on its registers and its memory.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Check, CheckKind, Judging, Subject, Verdict};
use crate::evidence::Kernel;
use crate::rules::{Rule, register_spill};

pub static CHECK: CheckKind = CheckKind::new::<Resources>("resources");

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
struct Resources {
    /// Without it, every kernel that the student wrote is judged.
    kernel: Option<String>,
    max_registers: Option<u64>,
    max_shared_bytes: Option<u64>,
    max_constant_bytes: Option<u64>,
    max_stack_bytes: Option<u64>,
    max_spill_bytes: Option<u64>,
}

impl Check for Resources {
    fn subject(&self) -> Subject {
        Subject::Builds
    }

    fn charges_for(&self) -> Vec<&'static Rule> {
        if self.max_spill_bytes == Some(0) { vec![&register_spill::RULE] } else { Vec::new() }
    }

    fn judge(&self, judging: &Judging) -> Vec<Verdict> {
        judging.each_build(|review| {
            let build = review.built()?;
            let kernels: Vec<&Kernel> =
                build.own_kernels().filter(|kernel| kernel.is_chosen_by(&self.kernel)).collect();
            if let (Some(name), []) = (&self.kernel, &kernels[..]) {
                return Ok(Verdict::failed(format!("there is no kernel named `{name}`")));
            }
            if build.kernels.is_empty() && build.gpu_libraries.is_empty() {
                return Ok(Verdict::skipped("the program has no kernel"));
            }
            let first = kernels.iter().find(|kernel| self.excesses(kernel).next().is_some());
            let line = first.and_then(|kernel| kernel.location.as_ref());
            let excesses: Vec<String> =
                kernels.into_iter().flat_map(|kernel| self.excesses(kernel)).collect();
            Ok(Verdict::passes_if(excesses.is_empty(), excesses.join("; ")).at(line))
        })
    }
}

impl Resources {
    /// A sentence for each limit that the kernel exceeds.
    fn excesses(&self, kernel: &Kernel) -> impl Iterator<Item = String> {
        let uses = [
            (kernel.registers, self.max_registers, "registers"),
            (kernel.shared_bytes, self.max_shared_bytes, "bytes of shared memory"),
            (kernel.constant_bytes, self.max_constant_bytes, "bytes of constant memory"),
            (kernel.stack_bytes, self.max_stack_bytes, "bytes of stack"),
            (kernel.spill_store_bytes, self.max_spill_bytes, "bytes of spills"),
        ];
        uses.into_iter().filter_map(|(used, most, what)| {
            let most = most.filter(|&most| used > most)?;
            let (name, arch) = (kernel.name(), &kernel.arch);
            Some(format!("`{name}` uses {used} {what} on {arch}, and the limit is {most}"))
        })
    }
}
