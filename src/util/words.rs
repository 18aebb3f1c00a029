//! Small pieces of English that many messages share.

/// `count` with its noun, such as "1 block" or "2 blocks".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A measurement to three significant figures.
pub fn figure(value: f64) -> String {
    format!("{value:.2e}").parse().unwrap_or(value).to_string()
}

/// A time in the unit that suits it, such as "23.1 µs".
pub fn duration(milliseconds: f64) -> String {
    match milliseconds {
        ..1.0 => format!("{} µs", figure(milliseconds * 1e3)),
        1e3.. => format!("{} s", figure(milliseconds / 1e3)),
        _ => format!("{} ms", figure(milliseconds)),
    }
}

/// A count with commas between its thousands.
pub fn amount(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}
