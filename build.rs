//! Watches the folders that are built into the binary, and names the version of the code that
//! decides what the cache holds.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};

const BUILD_CODE: &[&str] = &["src/build", "src/evidence/build.rs", "src/cuda/ptx"];
const RUN_CODE: &[&str] = &[
    "src/build",
    "src/run/cpu",
    "src/run/device",
    "src/evidence",
    "src/cuda/model",
    "src/cuda/occupancy.rs",
    "src/cuda/ptx",
    "src/sandbox",
    "src/shim",
    "src/cuda/toolkit",
    "src/run/workbench",
];

fn main() -> std::io::Result<()> {
    for path in ["assignments", "rubrics"].iter().chain(RUN_CODE) {
        println!("cargo::rerun-if-changed={path}");
    }
    for (name, paths) in [("BUILD_CODE_HASH", BUILD_CODE), ("RUN_CODE_HASH", RUN_CODE)] {
        let mut hasher = DefaultHasher::new();
        paths.iter().try_for_each(|path| hash(Path::new(path), &mut hasher))?;
        println!("cargo::rustc-env={name}={:016x}", hasher.finish());
    }
    Ok(())
}

fn hash(path: &Path, hasher: &mut DefaultHasher) -> std::io::Result<()> {
    if path.file_stem().is_some_and(|name| name == "tests") {
        return Ok(());
    }
    if path.is_dir() {
        let mut inner: Vec<_> = fs::read_dir(path)?.flatten().map(|entry| entry.path()).collect();
        inner.sort();
        return inner.iter().try_for_each(|path| hash(path, hasher));
    }
    let text = fs::read_to_string(path)?;
    if path.extension().is_some_and(|extension| extension == "rs") {
        // The compiler reports a file that does not parse better than we could.
        hash_code(text.parse().unwrap_or_default(), hasher);
    } else {
        text.hash(hasher);
    }
    Ok(())
}

/// Leaves out comments and layout, so that editing them does not empty the cache.
fn hash_code(code: TokenStream, hasher: &mut DefaultHasher) {
    let mut follows_hash_sign = false;
    for token in code {
        let is_mark = |mark| matches!(&token, TokenTree::Punct(punct) if punct.as_char() == mark);
        // A doc comment reaches us as `#[doc = "..."]` or `#![doc = "..."]`.
        let opens_attribute = is_mark('#') || (follows_hash_sign && is_mark('!'));
        follows_hash_sign = is_mark('#');
        match token {
            _ if opens_attribute => {}
            TokenTree::Group(group) if group.stream().to_string().starts_with("doc =") => {}
            TokenTree::Group(group) => {
                (group.delimiter() as u8).hash(hasher);
                hash_code(group.stream(), hasher);
                hasher.write_u8(b')');
            }
            other => other.to_string().hash(hasher),
        }
    }
}
