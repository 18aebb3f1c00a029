//! In Shift-JIS, Big5 and GBK, the second byte of a character can be that of a backslash.
//!
//! No encoding is guessed. In a file that is not UTF-8, any backslash straight after a byte beyond
//! ASCII may be such a half, and the file is refused if the program depends on which it is.

use encoding_rs::{Encoding, UTF_8};

use crate::cuda::source::lexing::{self, Part};
use crate::evidence::UnreadableFile;

/// Why the compiler would misread this file, if it would.
pub(super) fn refusal(name: &str, bytes: &[u8]) -> Option<UnreadableFile> {
    // An editor saves U+FFFD in place of a byte that it could not read.
    let is_utf16 = Encoding::for_bom(bytes).is_some_and(|(encoding, _)| encoding != UTF_8);
    if is_utf16 || str::from_utf8(bytes).is_ok_and(|text| !text.contains("\u{fffd}\\")) {
        return None;
    }
    let text = with_plain_line_ends(bytes);
    let parts = lexing::parts(&text);
    let mut lines = lexing::lines(&text, &parts).zip(1..).peekable();
    while let Some(((line, parts), number)) = lines.next() {
        let next_has_code = || lines.peek().is_some_and(|((next, _), _)| has_code(next));
        let (harm, mend) = if continues_by_accident(line, parts).then(next_has_code) == Some(true) {
            (
                format!("skip line {}", number + 1),
                format!("type a full stop at the end of line {number}"),
            )
        } else if breaks_literal(line, parts) {
            ("misread the string".to_owned(), "write that string in ASCII letters".to_owned())
        } else {
            continue;
        };
        return Some(UnreadableFile {
            name: name.to_owned(),
            reason: format!(
                "line {number} is not UTF-8, and the compiler would take half of a Shift-JIS, Big5 \
                 or GBK character there for a backslash, and {harm}"
            ),
            line: Some(number),
            help: Some(format!("save the file with the encoding UTF-8, or {mend}")),
        });
    }
    None
}

fn with_plain_line_ends(bytes: &[u8]) -> Vec<u8> {
    let kept = (0..bytes.len()).filter(|&at| !bytes[at..].starts_with(b"\r\n"));
    kept.map(|at| if bytes[at] == b'\r' { b'\n' } else { bytes[at] }).collect()
}

/// Whether the last byte of `bytes` is a backslash that may be the second half of a character.
fn ends_in_half_character(bytes: &[u8]) -> bool {
    matches!(bytes, [.., 0x80..=0xff, b'\\'])
}

/// Whether a comment, or a title such as that of `#pragma region`, runs on into the next line.
fn continues_by_accident(line: &[u8], parts: &[Part]) -> bool {
    let line = line.trim_ascii_end();
    ends_in_half_character(line) && matches!(parts[line.len() - 1], Part::LineComment | Part::Code)
}

fn has_code(line: &[u8]) -> bool {
    let opens_comment =
        line.trim_ascii_start().starts_with(b"/*") && !line.windows(2).any(|pair| pair == b"*/");
    let is_code = |(byte, part): (&u8, Part)| {
        !byte.is_ascii_whitespace() && !matches!(part, Part::LineComment | Part::Inert)
    };
    opens_comment || line.iter().zip(lexing::parts(line)).any(is_code)
}

/// Whether such a second byte breaks a string or character literal on this line. Text that is also
/// valid in Latin-1, such as `"café\n"` or `"\"café\""`, does not count.
fn breaks_literal(line: &[u8], parts: &[Part]) -> bool {
    let is_in_literal = |at: usize| matches!(parts[at], Part::Literal | Part::OpenLiteral);
    let has_lost_a_quote = (0..line.len()).any(|at| match (parts[at], &line[at..]) {
        (Part::OpenLiteral, _) => line.last() != Some(&b'\\'),
        (Part::Code, [byte, ..]) => !byte.is_ascii(),
        // A quote in the comment after the statement has closed the string.
        (Part::Literal, [b';', rest @ ..]) => rest.trim_ascii_start().starts_with(b"//"),
        _ => false,
    });
    let spoils = |rest: &[u8]| match rest {
        [b'"' | b'\'', ..] => has_lost_a_quote,
        // The stray backslash would cancel that of the escape which follows it.
        [b'\\', b'n' | b'r' | b't' | b'0' | b'"', ..] => true,
        [b'x' | b'u' | b'U', digit, ..] => !digit.is_ascii_hexdigit(),
        [next, ..] => !next.is_ascii(),
        [] => false,
    };
    (0..line.len()).any(|at| {
        is_in_literal(at) && ends_in_half_character(&line[..=at]) && spoils(&line[at + 1..])
    })
}

#[cfg(test)]
mod tests {
    use encoding_rs::{BIG5, GBK, SHIFT_JIS, WINDOWS_1252};

    use super::*;

    fn refused_line(encoding: &'static Encoding, text: &str) -> Option<u32> {
        let (bytes, _, is_lossy) = encoding.encode(text);
        assert!(!is_lossy, "{text}");
        refusal("a.cu", &bytes)?.line
    }

    #[test]
    fn a_comment_that_would_swallow_code_is_refused() {
        // The two bytes in the middle of `の表` happen to be good UTF-8.
        for (encoding, word) in [
            (SHIFT_JIS, "可能"),
            (SHIFT_JIS, "の表"),
            (SHIFT_JIS, "ｱ表"),
            (BIG5, "成功"),
            (GBK, "誠"),
        ] {
            for end in ["\n", "\r\n", "\r", " \t\n"] {
                let text = format!("a();{end}b(); // {word}{end}c();");
                assert_eq!(refused_line(encoding, &text), Some(2), "{text:?}");
            }
        }
        assert_eq!(refused_line(SHIFT_JIS, "// 表\n// 表\na();"), Some(2));
        assert_eq!(refused_line(SHIFT_JIS, "// 表\n/* one\ntwo */"), Some(1));
        assert_eq!(refused_line(SHIFT_JIS, "#pragma region 機能\na();"), Some(1));
        assert_eq!(refused_line(SHIFT_JIS, "#if 0\n// 表\n#endif"), Some(2));
        // Only a guess at the encoding could tell that this backslash is a real one.
        assert_eq!(refused_line(SHIFT_JIS, "// です\\\na();"), Some(1));
        // An editor opened it as UTF-8 and saved it again.
        assert_eq!(refused_line(UTF_8, "// \u{fffd}\u{fffd}\\\na();"), Some(1));
    }

    #[test]
    fn a_string_that_would_be_misread_is_refused() {
        for code in [
            r#"puts("可能");"#,
            r#"puts(ok ? "可能" : "不能");"#,
            r#"puts("可能"); // 5" wide"#,
            r#"puts("表示");"#,
            r#"printf("可能\n");"#,
            r#"puts("表x=1");"#,
        ] {
            assert_eq!(refused_line(SHIFT_JIS, code), Some(1), "{code}");
        }
    }

    #[test]
    fn a_backslash_that_is_meant_or_harmless_is_left_alone() {
        for text in [
            "// 表示\na();",
            "// 可能\n\na();",
            "// 可能\n  // です\n/* 可能\n*/ a(); // 可能",
            "// 可能\n/* です */\na();",
            "// 可能 \\\nmore of the comment",
            "#define A /* 可能 */\\\n  1",
            "printf(\"完了\\n\\\"です\\\"\");",
            "printf(\"可能: %d\", 1);",
            "puts(\"です\\\nです\");",
            "#if 0\nputs(\"表示\");\n#endif",
        ] {
            assert_eq!(refused_line(SHIFT_JIS, text), None, "{text}");
        }
        assert_eq!(refused_line(WINDOWS_1252, r#"printf("café\n\"café\" é\t");"#), None);
        assert_eq!(refused_line(UTF_8, "// 可能\\\nmore of the comment"), None);
    }

    #[test]
    fn no_input_panics_or_hangs() {
        crate::util::fuzz::survives(&[b"puts(\"\x95\\n\"); // \x95\\\r\na();"], |bytes| {
            refusal("a.cu", bytes).is_some()
        });
    }
}
