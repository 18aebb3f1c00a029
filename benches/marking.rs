//! Comparing and marking a large class: `cargo bench --bench marking`.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use duct::{Expression, cmd};
use serde_json::json;

const SOLUTION: &str = include_str!("../assignments/saxpy/solution/saxpy.cu");
const ASSIGNMENT: &str = include_str!("programs/saxpy.yaml");
const SIMILAR_TARGET_SECONDS: f64 = 10.0;
const FUNCTIONS: usize = 20;
const STATEMENTS: usize = 20;
const REQUESTS: usize = 21;

fn main() -> Result<()> {
    let (small, large) = (compare(500)?, compare(2000)?);
    println!("similar: 500 in {small:.2} s: {:.2} of the target", small / SIMILAR_TARGET_SECONDS);
    println!("similar: 2000 in {large:.2} s: {:.1} times as long", large / small);
    let (small, large) = (review(200)?, review(2000)?);
    for (index, request) in
        ["the class page", "the next student", "saving a mark"].iter().enumerate()
    {
        let (small, large) = (small[index] * 1e3, large[index] * 1e3);
        println!(
            "review: {request}: 200 in {small:.0} ms; 2000 in {large:.0} ms: {:.1} times as long",
            large / small
        );
    }
    Ok(())
}

fn cugrade(folder: &Path, args: &[&str]) -> Expression {
    cmd(env!("CARGO_BIN_EXE_cugrade"), args).dir(folder).stderr_null()
}

fn write_class(folder: &Path, size: usize, source: impl Fn(usize) -> String) -> Result<()> {
    (0..size).try_for_each(|student| {
        let own = folder.join(format!("class/s{student:04}"));
        fs::create_dir_all(&own)?;
        Ok(fs::write(own.join("saxpy.cu"), source(student))?)
    })
}

/// About 500 lines. Its short statements are common in the class and its long ones rare, as in real work.
fn invented_work(seed: usize) -> String {
    fn expression(choices: &mut impl Iterator<Item = usize>, depth: usize) -> String {
        const TERMS: [&str; 8] = ["i", "n", "1", "2", "a[i]", "b[n]", "threadIdx.x", "blockDim.x"];
        let choice = choices.next().unwrap_or_default();
        if depth == 0 || choice.is_multiple_of(3) {
            return TERMS[choice / 3 % TERMS.len()].to_owned();
        }
        let [left, right] = [(); 2].map(|()| expression(choices, depth - 1));
        format!("({left} {} {right})", ["+", "-", "*", "/", "<<"][choice / 3 % 5])
    }
    let mut stream = blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof();
    let mut bytes = vec![0; FUNCTIONS * STATEMENTS * 16];
    stream.fill(&mut bytes);
    let mut choices = bytes.into_iter().map(usize::from);
    let function = |number| {
        let statement = |_| format!("    a[i] = {};\n", expression(&mut choices, 3));
        let body: String = (0..STATEMENTS).map(statement).collect();
        format!("__global__ void k{number}(int *a, int *b, int i, int n) {{\n{body}}}\n")
    };
    (0..FUNCTIONS).map(function).collect::<String>() + SOLUTION
}

/// The seconds that it takes to find the one copy in a class.
fn compare(size: usize) -> Result<f64> {
    let folder = tempfile::tempdir()?;
    write_class(folder.path(), size, |student| invented_work(student.max(1)))?;
    median_seconds(3, |_| {
        let said = cugrade(folder.path(), &["similar", "class", "--top", "1"]).read()?;
        ensure!(said.contains("s0000 and s0001"), "the copy was missed:\n{said}");
        Ok(())
    })
}

/// The seconds that the server takes for the class page, for a student's, and for a mark.
fn review(size: usize) -> Result<[f64; 3]> {
    let folder = tempfile::tempdir()?;
    let assignment = format!("{ASSIGNMENT}  - {{ uses: manual, id: style, points: 10 }}\n");
    fs::write(folder.path().join("assignment.yaml"), assignment)?;
    write_class(folder.path(), size, |_| SOLUTION.to_owned())?;
    cugrade(folder.path(), &["grade", ".", "class", "--install-toolkit"]).stdout_null().run()?;
    let server = cugrade(folder.path(), &["review"]).reader()?;
    let line = BufReader::new(&server).lines().next().context("review printed nothing")??;
    let seconds = time_requests(line.trim_start_matches("Open http://"));
    server.kill()?;
    seconds
}

fn time_requests(address: &str) -> Result<[f64; 3]> {
    let (host, token) = address.split_once('/').context("no address")?;
    let ask = |method: &str, route: &str, body: &str| {
        let mut stream = TcpStream::connect(host)?;
        let request = format!(
            "{method} /{token}{route} HTTP/1.1\r\nhost: {host}\r\nconnection: close\r\n\
             content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        stream.write_all(request.as_bytes())?;
        let mut reply = String::new();
        stream.read_to_string(&mut reply)?;
        ensure!(reply.starts_with("HTTP/1.1 200"), "{reply}");
        Ok(reply)
    };
    let page = ask("GET", "next", "")?;
    let files = page.split("data-files=\"").nth(1).and_then(|rest| rest.split('"').next());
    let mark = |student| {
        let change = json!([{ "score": { "key": "style", "now": 9 } }]);
        let body = json!({ "student": format!("s{student:04}"), "files": files, "change": change });
        ask("POST", "marks", &body.to_string()).map(drop)
    };
    Ok([
        median_seconds(REQUESTS, |_| ask("GET", "", "").map(drop))?,
        median_seconds(REQUESTS, |student| {
            ask("GET", &format!("next?after=s{student:04}"), "").map(drop)
        })?,
        median_seconds(REQUESTS, mark)?,
    ])
}

fn median_seconds(count: usize, work: impl Fn(usize) -> Result<()>) -> Result<f64> {
    let time = |index| {
        let start = Instant::now();
        work(index).map(|()| start.elapsed().as_secs_f64())
    };
    let mut seconds = (0..count).map(time).collect::<Result<Vec<f64>>>()?;
    seconds.sort_by(f64::total_cmp);
    Ok(seconds[count / 2])
}
