//! Watches the folders that are built into the binary, and names the version of the code that
//! decides what a cached build holds.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

const EMBEDDED: [&str; 3] = ["assignments", "rubrics", "src/toolkit/shim"];
const BUILD_CODE: [&str; 2] = ["src/build", "src/evidence/build.rs"];

fn main() -> std::io::Result<()> {
    for path in EMBEDDED.iter().chain(&BUILD_CODE) {
        println!("cargo::rerun-if-changed={path}");
    }
    let mut files: Vec<PathBuf> = vec![BUILD_CODE[1].into()];
    for entry in fs::read_dir(BUILD_CODE[0])? {
        files.push(entry?.path());
    }
    files.sort();
    let mut hasher = DefaultHasher::new();
    for file in files {
        fs::read(file)?.hash(&mut hasher);
    }
    println!("cargo::rustc-env=BUILD_CODE_HASH={:016x}", hasher.finish());
    Ok(())
}
