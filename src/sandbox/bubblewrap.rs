//! The first-choice sandbox: fresh namespaces in which only the granted paths exist.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result};

use super::Plan;

/// What to do if AppArmor keeps user namespaces from programs with no profile, as Ubuntu's does.
pub fn apparmor_remedy() -> Option<&'static str> {
    let setting = std::fs::read_to_string("/proc/sys/kernel/apparmor_restrict_unprivileged_userns");
    (setting.ok()?.trim() == "1").then_some(
        "AppArmor keeps user namespaces from `bwrap` here, even once bubblewrap is installed. As root, write \
         `abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }` to \
         /etc/apparmor.d/bwrap, and run `apparmor_parser -r /etc/apparmor.d/bwrap`",
    )
}

pub(super) fn wrap(plan: &Plan, program: &Path, argument: &str) -> Result<duct::Expression> {
    let bwrap = which::which("bwrap").ok().context("`bwrap` is not on PATH")?;
    // As process 1 the supervisor cannot be signalled from inside, and its exit ends everything.
    // CUDA needs a writable /proc to name its threads.
    let fixed = "--as-pid-1 --cap-drop ALL --proc /proc";
    let namespaces = match plan.has_own_network {
        true => "--unshare-all",
        false => "--unshare-user-try --unshare-pid",
    };
    let mut args: Vec<OsString> =
        namespaces.split(' ').chain(fixed.split(' ')).map(OsString::from).collect();
    let mut bind = |option: &str, path: &Path| {
        args.extend([option.into(), path.into(), path.into()]);
    };
    // Sorted, so that a path inside an earlier one is seen to be there already.
    let mut last_bound: Option<&Path> = None;
    for path in plan.grants.readable.iter().collect::<BTreeSet<_>>() {
        if !last_bound.is_some_and(|outer| path.starts_with(outer)) {
            bind("--ro-bind-try", path);
            last_bound = Some(path);
        }
    }
    for path in &plan.grants.devices {
        bind("--dev-bind-try", path);
    }
    bind("--bind", &plan.folder);
    args.extend(["--remount-ro", "/", "--"].map(OsString::from));
    args.extend([program.into(), argument.into()]);
    Ok(duct::cmd(bwrap, args))
}
