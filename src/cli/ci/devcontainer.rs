//! A dev container, in which students on a Mac or on Windows run cugrade.

use std::path::Path;

use anyhow::{Result, bail};
use serde_json::json;

use super::binary::{ARM64, X86_64};
use super::installer::{Installer, RUST_VERSION, unsuited};
use super::{Options, require_absent};
use crate::util::files;

/// Each image with the minor version of its glibc, the best tried first.
const IMAGES: [(&str, u32); 2] = [("debian:12", 36), ("debian:13", 41)];

pub(super) fn write(options: &Options, repository: &Path) -> Result<String> {
    let folder = repository.join(".devcontainer");
    require_absent(&folder)?;
    let installer = Installer::gather(options, &[X86_64, ARM64])?;
    let image_for = |processors: &[&str]| {
        let suits = |glibc: u32| {
            let mut needed = processors.iter().map(|processor| installer.glibc_for(processor));
            needed.all(|needed| needed.is_some_and(|needed| needed <= glibc))
        };
        IMAGES.iter().find(|(_, glibc)| suits(*glibc)).map(|(image, _)| *image)
    };
    let (image, emulated_on) = if let Some(image) = image_for(&[X86_64, ARM64]) {
        (image.to_owned(), None)
    } else if installer.source.is_some() {
        (format!("rust:{RUST_VERSION}-bookworm"), None)
    } else if let Some(image) = image_for(&[X86_64]) {
        (format!("--platform=linux/amd64 {image}"), Some("A Mac with Apple's own processor"))
    } else if let Some(image) = image_for(&[ARM64]) {
        (format!("--platform=linux/arm64 {image}"), Some("A PC"))
    } else {
        bail!(unsuited("the dev container's Debian"));
    };
    let settings = json!({
        "name": "cugrade",
        "build": { "dockerfile": "Dockerfile" },
        "onCreateCommand": "cugrade equip --install-toolkit",
    });
    installer.write(&folder)?;
    files::write(
        &folder.join("Dockerfile"),
        include_str!("Dockerfile").replace("@IMAGE@", &image),
    )?;
    files::write(&folder.join("devcontainer.json"), format!("{settings:#}\n"))?;
    let slowness = emulated_on.map(|machine| {
        format!(
            "{machine} has to emulate this image, which is slow. With `--cugrade-source CLONE`, \
             it builds its own cugrade instead.\n"
        )
    });
    Ok(format!(
        "Wrote {}. Students open the folder above it in VS Code, and choose \"Reopen in Container\".\n{}",
        folder.display(),
        slowness.unwrap_or_default()
    ))
}
