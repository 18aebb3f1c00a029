//! HTTP: who may ask, and which function answers.
//!
//! The token is in the path and not in a cookie, since a browser sends a cookie for this host to
//! every port, and so to other people's servers on a shared machine.

use std::collections::HashMap;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use anyhow::{Context, Result};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::http::uri::Authority;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;

use super::{ReviewState, pages};
use crate::class::marking::Conflict;
use crate::report::render::printable;
use crate::util::invalid::Invalid;

/// A patch is sent as the whole file.
const MAX_BODY_BYTES: usize = 16 << 20;
/// A browser sends every cookie that any program has set for this host, and keeps up to 720 KiB.
const MAX_HEAD_BYTES: usize = 1 << 20;
const LOOPBACK_NAMES: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];
const TEXT: &str = "text/plain; charset=utf-8";
const JSON: &str = "application/json";
const SAFETY_HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'unsafe-inline'; img-src 'self'; \
         connect-src 'self'; frame-src blob:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    // This hides the token from other sites, and still lets a save name its origin.
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub struct Server {
    pub port: u16,
    token: String,
    desk: Arc<ReviewState>,
    listener: TcpListener,
}

pub(super) struct Reply {
    pub media_type: &'static str,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn page(html: String) -> Reply {
        Reply { media_type: "text/html; charset=utf-8", body: html.into_bytes() }
    }

    pub fn text(text: &str) -> Reply {
        Reply { media_type: TEXT, body: printable(text).into_bytes() }
    }
}

impl Server {
    pub fn start(desk: ReviewState, port: Option<u16>) -> Result<Server> {
        let mut secret = [0; 16];
        rustix::rand::getrandom(&mut secret, rustix::rand::GetRandomFlags::empty())
            .context("no random numbers")?;
        let token = format!("{:032x}", u128::from_le_bytes(secret));
        let port = port.unwrap_or(0);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).with_context(|| {
            format!("cannot listen on port {port}; choose another with `--port`")
        })?;
        Ok(Server { port: listener.local_addr()?.port(), token, desk: Arc::new(desk), listener })
    }

    pub fn address(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.port, self.token)
    }

    pub fn wait(self) -> Result<()> {
        self.listener.set_nonblocking(true)?;
        tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
            let listener = tokio::net::TcpListener::from_std(self.listener)?;
            loop {
                // One connection that fails is no reason to stop.
                let Ok((stream, _)) = listener.accept().await else { continue };
                let (desk, token) = (self.desk.clone(), self.token.clone());
                let service = service_fn(move |request: Request<Incoming>| {
                    let (desk, route) = (desk.clone(), admitted(&request, &token));
                    async move { respond(desk, route, request).await }
                });
                let mut http = http1::Builder::new();
                http.max_buf_size(MAX_HEAD_BYTES);
                tokio::spawn(http.serve_connection(TokioIo::new(stream), service));
            }
        })
    }
}

async fn respond(
    desk: Arc<ReviewState>,
    route: Option<String>,
    request: Request<Incoming>,
) -> hyper::http::Result<Response<Full<Bytes>>> {
    let outcome = match route {
        Some(route) => Some(read_and_answer(desk, route, request).await),
        None => None,
    };
    let (status, reply) = match outcome {
        None => (
            StatusCode::FORBIDDEN,
            Reply::text("Open the address that `cugrade review` printed when it last started."),
        ),
        Some(Ok(reply)) => (StatusCode::OK, reply),
        Some(Err(error)) => match error.downcast_ref::<Conflict>() {
            Some(conflict) => {
                let body = serde_json::to_vec(conflict).unwrap_or_default();
                (StatusCode::CONFLICT, Reply { media_type: JSON, body })
            }
            None if error.is::<Invalid>() => {
                (StatusCode::BAD_REQUEST, Reply::text(&format!("{error:#}")))
            }
            None => (StatusCode::INTERNAL_SERVER_ERROR, Reply::text(&format!("{error:#}"))),
        },
    };
    let headers = SAFETY_HEADERS.into_iter().chain([("content-type", reply.media_type)]);
    let response =
        headers.fold(Response::builder(), |response, (name, value)| response.header(name, value));
    response.status(status).body(reply.body.into())
}

/// The path after the token, if the request has the token and comes from our own pages. Any port
/// will do in the host's name, since a tunnel may have another.
fn admitted(request: &Request<Incoming>, token: &str) -> Option<String> {
    let header =
        |name: &str| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let (given, route) = request.uri().path().strip_prefix('/')?.split_once('/')?;
    // Comparing hashes takes the same time however much of the token is right.
    let has_token = blake3::hash(given.as_bytes()) == blake3::hash(token.as_bytes());
    let is_loopback = LOOPBACK_NAMES.contains(&header("host")?.parse::<Authority>().ok()?.host());
    let own_origin = format!("http://{}", header("host")?);
    let is_own_origin = header("origin").is_none_or(|origin| origin == own_origin);
    // A page of another origin cannot send JSON without the browser asking us first.
    let is_safe = request.method() == Method::GET || header("content-type") == Some(JSON);
    (has_token && is_loopback && is_own_origin && is_safe).then(|| route.to_owned())
}

/// The answer is worked out on a thread of its own, so that a save ends even if its page has gone.
async fn read_and_answer(
    desk: Arc<ReviewState>,
    route: String,
    request: Request<Incoming>,
) -> Result<Reply> {
    let (head, body) = request.into_parts();
    let body = Limited::new(body, MAX_BODY_BYTES).collect().await.map_err(|_| {
        Invalid(format!("this is larger than {} MiB, or was cut short", MAX_BODY_BYTES >> 20))
    })?;
    let request = Request::from_parts(head, body.to_bytes());
    tokio::task::spawn_blocking(move || answer(&desk, &route, &request)).await?
}

fn answer(desk: &Arc<ReviewState>, route: &str, request: &Request<Bytes>) -> Result<Reply> {
    let query = request.uri().query().unwrap_or_default();
    let query: HashMap<String, String> =
        form_urlencoded::parse(query.as_bytes()).into_owned().collect();
    let asked = |name: &str| query.get(name).map(String::as_str);
    let needed =
        |name: &str| asked(name).ok_or_else(|| Invalid(format!("the address lacks `{name}`")));
    match (request.method().as_str(), route) {
        ("GET", "") => desk.class_page(),
        ("GET", "next") => desk.next_unmarked_page(asked("after").unwrap_or_default()),
        ("GET", "student") => desk.student_page(needed("id")?, asked("mistake")),
        ("GET", "report") => desk.report_page(needed("id")?),
        ("GET", "file") => desk.write_up(needed("id")?, needed("name")?),
        ("GET", "similar") => desk.similar_page(),
        ("GET", "pair") => desk.pair_page([needed("left")?, needed("right")?]),
        ("POST", "marks") => desk.save_marks(body(request)?),
        ("POST", "excuse-all") => desk.excuse_all(body(request)?),
        ("POST", "deduction") => desk.save_deduction(body(request)?),
        ("POST", "patch") => desk.save_patch(body(request)?),
        ("POST", "grade") => desk.grade_again(),
        _ => pages::script(route),
    }
}

fn body<T: DeserializeOwned>(request: &Request<Bytes>) -> Result<T, Invalid> {
    serde_json::from_slice(request.body())
        .map_err(|error| Invalid(format!("this is not a mark: {error}")))
}
