//! The fallback sandbox's file rules. They need no namespaces, so they work where those are barred.

use anyhow::{Result, bail};
use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetStatus, Scope, path_beneath_rules,
};

use super::Plan;

/// The newest interface we have tried. Older kernels enforce the part they know.
const NEWEST: ABI = ABI::V6;

/// What the CUDA driver and the C library read. Other processes' entries stay hidden.
const PROC_PATHS: &[&str] = &[
    "/proc/cpuinfo",
    "/proc/devices",
    "/proc/driver",
    "/proc/meminfo",
    "/proc/modules",
    "/proc/stat",
    "/proc/sys",
];

/// Whether this kernel's Landlock can keep signals inside the sandbox.
pub(super) fn contains_signals() -> bool {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement).scope(Scope::Signal).is_ok()
}

/// Whether this kernel's Landlock can keep a job from cutting other files short.
pub(super) fn covers_truncation() -> bool {
    let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    strict.handle_access(AccessFs::Truncate).is_ok()
}

/// Restricts the calling process for good.
pub(super) fn restrict(plan: &Plan) -> Result<()> {
    let read = AccessFs::from_read(NEWEST);
    let write = AccessFs::from_all(NEWEST) & !(AccessFs::MakeChar | AccessFs::MakeBlock);
    let status = Ruleset::default()
        .handle_access(AccessFs::from_all(NEWEST))?
        .scope(Scope::from_all(NEWEST))?
        .create()?
        .add_rules(path_beneath_rules(&plan.grants.readable, read))?
        .add_rules(path_beneath_rules(PROC_PATHS, read))?
        .add_rules(path_beneath_rules(&plan.grants.devices, write))?
        // CUDA fails with error 304 unless it can name its threads under /proc/self.
        .add_rules(path_beneath_rules(["/proc/self"], write))?
        .add_rules(path_beneath_rules([&plan.folder], write))?
        .restrict_self()?;
    if status.ruleset == RulesetStatus::NotEnforced {
        bail!("this kernel has no Landlock, or has it turned off");
    }
    Ok(())
}
