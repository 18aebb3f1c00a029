//! Finds the PTX that nvcc embeds in a program.
//!
//! NVIDIA does not document this container. The offsets were read from the output of nvcc 12.6 and
//! 13.0. The bytes come from students, so every read is checked.

use object::{Object, ObjectSection};

use crate::cuda::arch::Arch;

const MAGIC: u64 = 0xBA55_ED50;
const HEADER_BYTES: usize = 16;
const PTX_KIND: u64 = 1;

#[derive(Debug)]
pub struct Module<'a> {
    pub arch: Arch,
    pub text: &'a str,
    /// What nvcc would have passed to ptxas, such as `-maxrregcount=24`.
    pub ptxas_options: &'a str,
}

pub fn modules_in_program(binary: &[u8]) -> impl Iterator<Item = Module<'_>> {
    let file = object::File::parse(binary).ok();
    let section = |name: &str| file.as_ref()?.section_by_name(name)?.data().ok();
    [".nv_fatbin", "__nv_relfatbin"].map(section).into_iter().flatten().flat_map(modules)
}

/// The PTX modules in one container, or in several that follow each other.
pub fn modules(mut bytes: &[u8]) -> Vec<Module<'_>> {
    let mut found = Vec::new();
    while let Some((container, rest)) =
        container_size(bytes).and_then(|size| bytes.split_at_checked(size))
    {
        let mut entries = &container[HEADER_BYTES..];
        while let Some((entry, later)) = split_entry(entries) {
            found.extend(read_ptx(entry));
            entries = later;
        }
        bytes = &rest[rest.iter().take_while(|&&padding| padding == 0).count()..];
    }
    found
}

/// The size of the container that starts with these bytes.
pub fn container_size(start: &[u8]) -> Option<usize> {
    (number(start, 0, 4)? == MAGIC).then_some(())?;
    (number(start, 8, 8)? as usize).checked_add(HEADER_BYTES)
}

fn split_entry(entries: &[u8]) -> Option<(&[u8], &[u8])> {
    let size = number(entries, 4, 4)?.checked_add(number(entries, 8, 8)?)?;
    entries.split_at_checked(size as usize).filter(|_| size > 0)
}

fn read_ptx(entry: &[u8]) -> Option<Module<'_>> {
    let is_compressed = number(entry, 16, 4)? != 0;
    if number(entry, 0, 2)? != PTX_KIND || is_compressed {
        return None;
    }
    let options = || {
        let descriptor = number(entry, 20, 4).filter(|&offset| offset != 0)? as usize;
        let (start, length) = (number(entry, descriptor, 4)?, number(entry, descriptor + 4, 4)?);
        text(entry.get(start as usize..(start + length) as usize)?)
    };
    Some(Module {
        arch: Arch(number(entry, 28, 4)? as u32),
        text: text(entry.get(number(entry, 4, 4)? as usize..)?)?,
        ptxas_options: options().unwrap_or_default(),
    })
}

fn text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes.split(|&byte| byte == 0).next()?).ok()
}

fn number(bytes: &[u8], offset: usize, width: usize) -> Option<u64> {
    let field = bytes.get(offset..offset + width)?;
    Some(field.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_input_panics_or_hangs() {
        let words =
            [MAGIC, 64, 1 | 56 << 32, 8, 32 << 32, 75 << 32, 40 | 4 << 32, 0x334f2d, 0, 0x78_7470];
        crate::util::fuzz::survives(&[&words.map(u64::to_le_bytes).concat()], |bytes| {
            !modules(bytes).is_empty()
        });
    }
}
