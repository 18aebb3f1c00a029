//! How the device gets its C++ compiled. It cannot reach the cache, so it asks the grader.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;

use serde::{Deserialize, Serialize};

use super::Ask;

/// The device is as untrusted as the program, so the grader bounds what it does for it.
const MAX_REQUESTS: usize = 1024;
const MAX_REQUEST_BYTES: u64 = 4 << 20;

#[derive(Serialize, Deserialize)]
pub struct CompileRequest {
    pub source: String,
    /// If this is false, only the cache is searched.
    pub may_compile: bool,
}

/// The options under which the source gives the interpreter's bits, on this processor.
pub fn options() -> Vec<&'static str> {
    let mut options = vec!["-x", "c++", "-std=c++17", "-O2", "-ftree-vectorize", "-w", "-pipe"];
    options.extend([
        "-ffp-contract=off",
        "-fno-math-errno",
        "-fno-trapping-math",
        "-fno-strict-aliasing",
    ]);
    options.extend(["-shared", "-fPIC", "-nostdlib", "-fno-stack-protector", "-s"]);
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("fma")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("lzcnt")
    {
        options.extend([
            "-mavx2",
            "-mfma",
            "-mbmi",
            "-mbmi2",
            "-mlzcnt",
            "-mtune=skylake",
            "-fpeel-loops",
        ]);
    }
    options
}

/// The device's end. A request is a line of JSON, and its answer a length and that many bytes.
pub fn ask_over(mut socket: UnixStream) -> Ask {
    Box::new(move |request| {
        socket.write_all((serde_json::to_string(request).ok()? + "\n").as_bytes()).ok()?;
        let mut length = [0; 4];
        socket.read_exact(&mut length).ok()?;
        let mut library = vec![0; u32::from_le_bytes(length) as usize];
        socket.read_exact(&mut library).ok()?;
        Some(library).filter(|library| !library.is_empty())
    })
}

/// The grader's end. It returns when the device has gone.
pub fn answer_over(
    socket: UnixStream,
    compile: impl Fn(&CompileRequest) -> Option<Vec<u8>>,
) -> io::Result<()> {
    let mut requests = BufReader::new(&socket);
    for _ in 0..MAX_REQUESTS {
        let mut line = String::new();
        requests.by_ref().take(MAX_REQUEST_BYTES).read_line(&mut line)?;
        // Sending nothing fails once the device has gone, and then nothing need be compiled.
        rustix::net::send(&socket, &[], rustix::net::SendFlags::NOSIGNAL)?;
        let library = compile(&serde_json::from_str(&line)?).unwrap_or_default();
        (&socket).write_all(&[&(library.len() as u32).to_le_bytes()[..], &library].concat())?;
    }
    Ok(())
}
