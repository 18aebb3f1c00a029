//! A built cugrade, and the machines that it can run on.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use object::{Architecture, Object, ObjectSection};

use super::VERSION;
use crate::util::invalid::Invalid;
use crate::util::{files, scratch};

pub(super) const X86_64: &str = "x86_64";
pub(super) const ARM64: &str = "aarch64";
const FILE_NAME: &str = "cugrade";

pub(super) struct Binary {
    pub bytes: Vec<u8>,
    /// As `uname -m` prints it.
    pub processor: &'static str,
    /// The newest minor version of glibc 2 that it names, or 0 if it is static.
    pub glibc: u32,
}

impl Binary {
    pub fn read(path: &Path) -> Result<Binary> {
        let bytes = files::read(path).map_err(|error| Invalid(format!("{error:#}")))?;
        Binary::examine(bytes, &path.display().to_string())
    }

    /// Takes it out of a release's `.tar.gz`.
    pub fn from_pack(pack: &[u8], name: &str) -> Result<Binary> {
        let find = || {
            let mut archive = tar::Archive::new(GzDecoder::new(pack));
            let mut members = archive.entries().ok()?.map_while(Result::ok);
            let mut member = members.find(|member| {
                member.path().is_ok_and(|path| Path::new(".").join(path) == Path::new("./cugrade"))
            })?;
            let mut bytes = Vec::new();
            member.read_to_end(&mut bytes).ok().map(|_| bytes)
        };
        let lacking = || Invalid(format!("{name} is not a .tar.gz that holds `{FILE_NAME}`"));
        Binary::examine(find().ok_or_else(lacking)?, name)
    }

    pub fn pack(&self) -> Result<Vec<u8>> {
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o755);
        header.set_size(self.bytes.len() as u64);
        // Tar takes a time of 0 for a mistake.
        header.set_mtime(1);
        archive.append_data(&mut header, FILE_NAME, &self.bytes[..])?;
        Ok(archive.into_inner()?.finish()?)
    }

    fn examine(bytes: Vec<u8>, name: &str) -> Result<Binary> {
        let file = object::File::parse(&*bytes).with_context(|| {
            Invalid(format!("{name} is not a Linux program; unpack the release first"))
        })?;
        let (processor, loader) = match file.architecture() {
            Architecture::X86_64 => (X86_64, "/lib64/ld-linux-x86-64.so.2"),
            Architecture::Aarch64 => (ARM64, "/lib/ld-linux-aarch64.so.1"),
            _ => bail!(Invalid(format!("{name} is built for neither x86-64 nor ARM64"))),
        };
        let strings = |section| {
            let data = file.section_by_name(section).and_then(|section| section.data().ok());
            data.unwrap_or_default().split(|&byte| byte == 0).flat_map(str::from_utf8)
        };
        if let Some(other) = strings(".interp").find(|used| !["", loader].contains(used)) {
            bail!(Invalid(format!(
                "{name} needs {other}, which other machines lack\n\
                 help: build cugrade on a usual Linux, such as Ubuntu 22.04, and name that in \
                 `--cugrade-binary`"
            )));
        }
        let minor = |name: &str| name.strip_prefix("GLIBC_2.")?.split('.').next()?.parse().ok();
        let glibc = strings(".dynstr").filter_map(minor).max().unwrap_or(0);
        let binary = Binary { bytes, processor, glibc };
        binary.require_this_version(name)?;
        Ok(binary)
    }

    /// One that cannot run here is asked where it is installed.
    fn require_this_version(&self, name: &str) -> Result<()> {
        let folder = scratch::folder("binary")?;
        let path = folder.path().join(FILE_NAME);
        files::write_with_mode(&path, &self.bytes, 0o700)?;
        let ask = |args: &[&str]| duct::cmd(&path, args).stdin_null().stderr_null().read();
        let Ok(version) = ask(&["--version"]) else { return Ok(()) };
        if version != format!("cugrade {VERSION}") || ask(&["equip", "--help"]).is_err() {
            bail!(Invalid(format!(
                "{name} is not the release of cugrade that writes these files\n\
                 help: leave its flag out to use this cugrade, or run `init` with that one"
            )));
        }
        Ok(())
    }
}
