//! What the device has the grader do for it, since it can reach neither the cache nor a compiler.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

/// The device is as untrusted as the program, so the grader bounds what it does for it.
const MAX_ERRANDS: usize = 1024;
const MAX_ERRAND_BYTES: u64 = 32 << 20;

#[derive(Serialize, Deserialize)]
pub enum Errand {
    /// The answer is a shared library that is made of this C++.
    Compile(String),
    /// There is an answer only if the program cannot finish, when its launches cost this much.
    Forecast(Vec<LaunchCost>),
}

/// The least that a kernel has cost with one shape.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LaunchCost {
    pub kernel: String,
    pub shape: u64,
    pub ticks: u64,
    pub effort: u64,
}

/// Waits until the errand is done, and gives its answer if it has one.
pub type Ask = Rc<dyn Fn(Errand) -> Option<Vec<u8>>>;

/// The device's end. An errand is a line of JSON, and its answer a length and that many bytes.
pub fn ask_over(socket: UnixStream) -> Ask {
    Rc::new(move |errand| {
        let (mut socket, mut length) = (&socket, [0; 4]);
        socket.write_all((serde_json::to_string(&errand).ok()? + "\n").as_bytes()).ok()?;
        socket.read_exact(&mut length).ok()?;
        let mut answer = vec![0; u32::from_le_bytes(length) as usize];
        socket.read_exact(&mut answer).ok()?;
        Some(answer).filter(|answer| !answer.is_empty())
    })
}

/// The grader's end. It returns when the device has gone.
pub fn answer_over(socket: UnixStream, run: impl Fn(&Errand) -> Option<Vec<u8>>) -> io::Result<()> {
    let (mut errands, mut has_forecast) = (BufReader::new(&socket), false);
    for _ in 0..MAX_ERRANDS {
        let mut line = String::new();
        errands.by_ref().take(MAX_ERRAND_BYTES).read_line(&mut line)?;
        // Sending nothing fails once the device has gone, and then nothing need be done.
        rustix::net::send(&socket, &[], rustix::net::SendFlags::NOSIGNAL)?;
        let answer = match serde_json::from_str(&line)? {
            Errand::Forecast(_) if std::mem::replace(&mut has_forecast, true) => Vec::new(),
            errand => run(&errand).unwrap_or_default(),
        };
        (&socket).write_all(&[&(answer.len() as u32).to_le_bytes()[..], &answer].concat())?;
    }
    Ok(())
}
