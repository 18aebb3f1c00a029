//! HTTP: who may ask, and which function answers.
//!
//! The token is in the path and not in a cookie, since a browser sends a cookie for this host to
//! every port, and so to other people's servers on a shared machine.

use std::collections::HashMap;
use std::io::Read;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use oxhttp::ListeningServer;
use oxhttp::model::{Body, Method, Request, Response, StatusCode};
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;

use super::{Desk, pages};
use crate::class::marking::Conflict;
use crate::report::render::printable;
use crate::util::invalid::Invalid;

/// A patch is sent as the whole file.
const LARGEST_REQUEST: u64 = 16 << 20;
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
    listening: ListeningServer,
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
    pub fn start(desk: Desk, port: Option<u16>) -> Result<Server> {
        let mut secret = [0; 16];
        getrandom::fill(&mut secret)
            .map_err(|error| anyhow::anyhow!("no random numbers: {error}"))?;
        let token = format!("{:032x}", u128::from_le_bytes(secret));
        let port = match port {
            None | Some(0) => TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port(),
            Some(port) => port,
        };
        let (desk, own_token) = (Arc::new(desk), token.clone());
        let server = oxhttp::Server::new(move |request| respond(&desk, &own_token, request));
        let listening = (server.bind((Ipv4Addr::LOCALHOST, port)).spawn()).with_context(|| {
            format!("cannot listen on port {port}; choose another with `--port`")
        })?;
        Ok(Server { port, token, listening })
    }

    pub fn address(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.port, self.token)
    }

    pub fn wait(self) -> Result<()> {
        Ok(self.listening.join()?)
    }
}

fn respond(desk: &Arc<Desk>, token: &str, request: &mut Request<Body>) -> Response<Body> {
    let (status, reply) = match admitted(request, token).map(|route| answer(desk, &route, request))
    {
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
    response.status(status).body(reply.body.into()).expect("valid headers")
}

/// The path after the token, if the request has the token and comes from our own pages. Any port
/// will do in the host's name, since a tunnel may have another.
fn admitted(request: &Request<Body>, token: &str) -> Option<String> {
    let header =
        |name: &str| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let (given, route) = request.uri().path().strip_prefix('/')?.split_once('/')?;
    // Comparing hashes takes the same time however much of the token is right.
    let has_token = blake3::hash(given.as_bytes()) == blake3::hash(token.as_bytes());
    let is_loopback = LOOPBACK_NAMES.contains(&request.uri().host()?);
    let own_origin = format!("http://{}", header("host")?);
    let is_own_origin = header("origin").is_none_or(|origin| origin == own_origin);
    // A page of another origin cannot send JSON without the browser asking us first.
    let is_safe = request.method() == Method::GET || header("content-type") == Some(JSON);
    (has_token && is_loopback && is_own_origin && is_safe).then(|| route.to_owned())
}

fn answer(desk: &Arc<Desk>, route: &str, request: &mut Request<Body>) -> Result<Reply> {
    let pairs = request
        .uri()
        .query()
        .unwrap_or_default()
        .split('&')
        .filter_map(|pair| pair.split_once('='));
    let query: HashMap<String, String> = pairs
        .map(|(name, value)| {
            (name.to_owned(), percent_decode_str(value).decode_utf8_lossy().into_owned())
        })
        .collect();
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

fn body<T: DeserializeOwned>(request: &mut Request<Body>) -> Result<T> {
    let mut bytes = Vec::new();
    if request.body_mut().take(LARGEST_REQUEST + 1).read_to_end(&mut bytes)? as u64
        > LARGEST_REQUEST
    {
        bail!(Invalid(format!("this is larger than {} MiB", LARGEST_REQUEST >> 20)));
    }
    Ok(serde_json::from_slice(&bytes)
        .map_err(|error| Invalid(format!("this is not a mark: {error}")))?)
}
