//! The folder from which another machine installs cugrade: a script, and what it is pinned to.

use std::path::Path;

use anyhow::{Result, bail};
use sha2::{Digest, Sha256};

use super::binary::{ARM64, Binary, X86_64};
use super::source::Source;
use super::{Options, VERSION, fill, is_repository};
use crate::assignment::handout::INSTALLER;
use crate::util::files;
use crate::util::invalid::Invalid;

pub(super) const RUST_VERSION: &str = env!("CARGO_PKG_RUST_VERSION");
/// GitHub's runner, Ubuntu 24.04, has glibc 2.39.
const RUNNER_GLIBC: u32 = 39;
/// GitHub refuses a larger file.
const MAX_PACK_BYTES: usize = 100 << 20;

pub(super) struct Installer {
    pub builds: Vec<Build>,
    pub source: Option<Source>,
}

pub(super) struct Build {
    pub processor: &'static str,
    pub glibc: u32,
    pack: Vec<u8>,
    /// Without one, the pack lies beside the script.
    url: Option<String>,
}

impl Installer {
    /// Everything that the options name has been fetched and examined when this returns.
    pub fn gather(options: &Options, processors: &[&str]) -> Result<Installer> {
        let source = options.cugrade_source.as_deref().map(Source::open).transpose()?;
        let mut builds = Vec::new();
        if let Some(release) = &options.cugrade_release {
            let url = release_url(release)?;
            builds.push(Build::download(&url)?);
            // A release need not have the other processor's build.
            let other = url.replace(&format!("cugrade-{X86_64}"), &format!("cugrade-{ARM64}"));
            if other != url && processors.contains(&ARM64) {
                builds.extend(Build::download(&other));
            }
        }
        for binary in options.binaries()? {
            builds.push(Build::new(&binary, binary.pack()?, None));
        }
        builds.retain(|build| processors.contains(&build.processor));
        Ok(Installer { builds, source })
    }

    /// Fails unless it works on GitHub's machines.
    pub fn for_runner(options: &Options) -> Result<Installer> {
        let mut installer = Installer::gather(options, &[X86_64])?;
        installer.builds.retain(|build| build.glibc <= RUNNER_GLIBC);
        if installer.builds.is_empty() && installer.source.is_none() {
            bail!(unsuited(&format!("GitHub's machines, x86-64 with glibc 2.{RUNNER_GLIBC}")));
        }
        Ok(installer)
    }

    /// The oldest glibc that will do for a processor, if it has a build.
    pub fn glibc_for(&self, processor: &str) -> Option<u32> {
        let builds = self.builds.iter().filter(|build| build.processor == processor);
        builds.map(|build| build.glibc).min()
    }

    /// Writes its folder into `parent`.
    pub fn write(&self, parent: &Path) -> Result<()> {
        let folder = parent.join(INSTALLER);
        // With an archive's ending, it would be searched for the student's files.
        let keep = |name: &str, pack: &[u8]| {
            let name = format!("{name}.pack");
            if pack.len() > MAX_PACK_BYTES {
                bail!(Invalid(format!(
                    "{name} would be too large for a repository; build cugrade with `--release`"
                )));
            }
            files::write(&folder.join(&name), pack).map(|()| name)
        };
        let mut lines = String::new();
        for Build { processor, glibc, pack, url } in &self.builds {
            let place = match url {
                Some(url) => url.clone(),
                None => keep(&format!("{processor}-glibc-2.{glibc}"), pack)?,
            };
            // A static one also runs where there is no glibc.
            let glibc = if *glibc == 0 { "0".to_owned() } else { format!("2.{glibc}") };
            lines += &format!("\n{processor} {glibc} {} {place}", sha256(pack));
        }
        let (source, pin) = match &self.source {
            Some(Source::Packed(pack)) => (keep("source", pack)?, sha256(pack)),
            Some(Source::Remote { url, commit }) => (url.clone(), commit.clone()),
            None => Default::default(),
        };
        let values = [
            ("VERSION", VERSION),
            ("BUILDS", &lines),
            ("SOURCE", &source),
            ("SOURCE_PIN", &pin),
            ("RUST", RUST_VERSION),
        ];
        let quote = |value: &str| shlex::try_quote(value).unwrap_or_default().into_owned();
        let script = fill(include_str!("install.sh"), &values, quote);
        files::write_with_mode(&folder.join("install.sh"), script.as_bytes(), 0o777)?;
        // Git on Windows would give the script line ends that bash cannot read.
        files::write(&folder.join(".gitattributes"), "* -text\n")
    }

    /// Says which machines it serves.
    pub fn coverage(&self) -> String {
        let describe = |processor| {
            let glibc = self.glibc_for(processor)?;
            Some(format!("{processor} with glibc 2.{glibc} or later"))
        };
        let built: Vec<String> = [X86_64, ARM64].into_iter().filter_map(describe).collect();
        let others = match self.source {
            Some(_) => "Any other Linux builds cugrade first, which takes Rust and some minutes.",
            None => "For any other, add `--cugrade-source CLONE` or `--cugrade-binary FILE`.",
        };
        format!("It has cugrade for Linux on {}. {others}\n", built.join(", and on "))
    }
}

impl Build {
    fn new(binary: &Binary, pack: Vec<u8>, url: Option<String>) -> Build {
        Build { processor: binary.processor, glibc: binary.glibc, pack, url }
    }

    fn download(url: &str) -> Result<Build> {
        // With `--disable`, curl has none of the instructor's settings, as on the other machines.
        let curl = duct::cmd!("curl", "--disable", "--fail", "-sS", "--location", "--url", url);
        let output = (curl.stdin_null().stdout_capture().stderr_capture().unchecked().run())
            .map_err(|_| Invalid("`--cugrade-release` needs curl; install it".to_owned()))?;
        if !output.status.success() {
            bail!(Invalid(format!(
                "cannot download {url}: {}\n\
                 help: leave `--cugrade-release` out, and the set-up gets a copy of this cugrade",
                files::decode(&output.stderr).trim()
            )));
        }
        let binary = Binary::from_pack(&output.stdout, url)?;
        Ok(Build::new(&binary, output.stdout, Some(url.to_owned())))
    }
}

pub(super) fn unsuited(machines: &str) -> Invalid {
    Invalid(format!(
        "this cugrade cannot run on {machines}\n\
         help: add `--cugrade-source CLONE` to have it built there, or name a build for them in \
         `--cugrade-binary FILE`"
    ))
}

fn release_url(release: &str) -> Result<String, Invalid> {
    if ["https://", "http://", "file://"].iter().any(|scheme| release.starts_with(scheme)) {
        Ok(release.to_owned())
    } else if is_repository(release) {
        Ok(format!(
            "https://github.com/{release}/releases/download/v{VERSION}/cugrade-{X86_64}-linux.tar.gz"
        ))
    } else {
        Err(Invalid(format!(
            "`{release}` is neither a repository, as in `my-course/cugrade`, nor an https address"
        )))
    }
}

fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_stands_for_the_file_that_the_release_workflow_publishes() {
        let path = format!("course/tools/releases/download/v{VERSION}/cugrade-x86_64-linux.tar.gz");
        assert_eq!(release_url("course/tools").unwrap(), format!("https://github.com/{path}"));
        assert!(release_url("tools").is_err());
    }
}
