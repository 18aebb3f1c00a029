//! Canvas's flat download: `NAME[_LATE]_USER_ATTACHMENT_FILE`.

use super::{Download, Item};
use crate::intake::roster::{Layout, Person, Roster};

/// One way to read a file's name.
struct Reading {
    name: String,
    is_late: bool,
    user: String,
    /// Empty for a typed answer or a link.
    attachment: String,
    file: String,
}

/// Every way to read this name. There are several when the student's name or the file's has a
/// number between underscores.
fn readings(whole: &str) -> Vec<Reading> {
    let parts: Vec<&str> = whole.split('_').collect();
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_flag = |part: &str| part.eq_ignore_ascii_case("late");
    let read_at = |at: usize| {
        let (name, [user, rest @ ..]) = parts.split_at(at) else { return None };
        let is_anonymous =
            matches!(name, ["anon"]) || matches!(name, [flag, "anon"] if is_flag(flag));
        let (attachment, file) = match rest {
            _ if !is_number(user) && !is_anonymous => return None,
            ["text.html" | "link.html"] => ("", rest),
            [attachment, file @ ..] if is_number(attachment) && !file.is_empty() => {
                (*attachment, file)
            }
            _ => return None,
        };
        let is_late =
            name.len() > 1 && is_flag(name[if is_anonymous { 0 } else { name.len() - 1 }]);
        let name = if is_anonymous { &[] } else { &name[..name.len() - usize::from(is_late)] };
        Some(Reading {
            name: name.join("_"),
            is_late,
            user: (*user).to_owned(),
            attachment: attachment.to_owned(),
            file: file.join("_"),
        })
    };
    (1..parts.len()).filter_map(read_at).collect()
}

/// Whether these are the people of a download in which Canvas hides who each student is.
pub fn is_anonymous<'a>(layout: Layout, mut people: impl Iterator<Item = &'a Person>) -> bool {
    layout == Layout::Canvas && people.all(|person| person.name.is_none())
}

pub(super) fn split(items: &[Item], roster: Option<&Roster>) -> Option<Download> {
    let each: Vec<Vec<Reading>> = (items.iter())
        .map(|item| {
            if item.is_folder || item.name.contains('/') {
                Vec::new()
            } else {
                readings(&item.name)
            }
        })
        .collect();
    // Attachments are numbered as they arrive, so a class's are about equally long.
    let certain = each.iter().filter(|readings| readings.len() == 1);
    let mut lengths: Vec<usize> = certain.map(|readings| readings[0].attachment.len()).collect();
    lengths.retain(|&length| length > 0);
    lengths.sort();
    let usual_length = lengths.get(lengths.len() / 2).copied();

    let mut download = Download::new(Layout::Canvas);
    for (item, readings) in items.iter().zip(each) {
        let likeliest = readings.into_iter().min_by_key(|reading| {
            (
                roster.is_some_and(|roster| !roster.has_id(&reading.user)),
                usual_length.map(|usual| usual.abs_diff(reading.attachment.len())),
            )
        });
        let Some(Reading { name, is_late, user, attachment, file }) = likeliest else {
            download.strays.push(item.name.clone());
            continue;
        };
        let handin = download.handin(&user, Some(name.as_str()).filter(|name| !name.is_empty()));
        // `ada_1_2_lab.cu` and `bo_1_2_lab.cu` are two students, and not Canvas's user 1.
        if handin.people[0].name.as_deref().unwrap_or_default() != name {
            return None;
        }
        handin.is_flagged_late = Some(is_late);
        handin.entries.extend(item.entries_as(&file));
        if !attachment.is_empty() {
            // Canvas takes the first two numbers for the user and the attachment.
            let letters = name.replace('_', "");
            let name = if name.is_empty() { "anon" } else { &letters };
            handin.feedback_prefix = format!("{name}_{user}_{attachment}_");
            handin.attachments.insert(handin.feedback_prefix.clone(), file);
        }
    }
    download.if_recognised(items)
}

#[cfg(test)]
mod tests {
    use super::readings;

    #[test]
    fn reads_every_shape_of_name() {
        let read = |name: &str| {
            let describe = |found: super::Reading| {
                format!("{}|{}|{}|{}", found.name, found.is_late, found.user, found.file)
            };
            readings(name).into_iter().map(describe).collect::<Vec<_>>().join(" or ")
        };
        assert_eq!(read("müllerjo_40417_9120033_my_lab.cu"), "müllerjo|false|40417|my_lab.cu");
        assert_eq!(read("ab_late_1_2_a.cu"), "ab|true|1|a.cu");
        assert_eq!(read("late_1_2_a.cu"), "late|false|1|a.cu");
        assert_eq!(read("ab_LATE_40417_text.html"), "ab|true|40417|text.html");
        assert_eq!(read("LATE_anon_x7Kq2_912_a.cu"), "|true|x7Kq2|a.cu");
        assert_eq!(read("team_12_40_91_a.cu"), "team|false|12|91_a.cu or team_12|false|40|a.cu");
        assert_eq!(read("lab_1.cu"), "");
    }

    #[test]
    fn no_input_panics_or_hangs() {
        crate::util::fuzz::survives(
            &[b"team_12_LATE_40_91_a.cu", b"LATE_anon_x7_912_a.cu", b"a_1_text.html"],
            |bytes| !readings(&String::from_utf8_lossy(bytes)).is_empty(),
        );
    }
}
