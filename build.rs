//! Tells cargo about the folders that are built into the binary, so that a new file is noticed.

fn main() {
    for folder in ["assignments", "rubrics", "src/toolkit/shim"] {
        println!("cargo::rerun-if-changed={folder}");
    }
}
