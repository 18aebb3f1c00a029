//! The marking page shows what is stored, and stores only what was typed.

use std::fs::{self, File};

use serde_json::{Value, json};

use crate::browser::Browser;
use crate::classroom::{TASK, good, wait_until};
use crate::desk::{WIDTH, graded_class, swap};
use crate::support::Project;

const LOCK: &str = "out/marking/.lock";

/// Saves wait until this is dropped.
fn hold_saves(project: &Project) -> File {
    fs::create_dir_all(project.path("out/marking")).unwrap();
    let lock = File::create(project.path(LOCK)).unwrap();
    lock.lock().unwrap();
    lock
}

fn with_failing_saves(project: &Project, work: impl FnOnce()) {
    fs::remove_file(project.path(LOCK)).unwrap();
    fs::create_dir(project.path(LOCK)).unwrap();
    work();
    fs::remove_dir(project.path(LOCK)).unwrap();
}

#[test]
fn going_back_shows_the_stored_comment_and_erases_nothing() {
    let Some(mut browser) = Browser::start(WIDTH) else { return };
    let project = graded_class();
    let (mine, theirs) = (project.review("first", &[]), project.review("second", &[]));
    browser.open(&mine.address("student?id=ada"));
    browser.go("n", "bo");
    browser.go("p", "ada");
    browser.mark("oWell done.\x1b");
    theirs.mark("ada", swap("rubric-comment", "style", (), "Tidy.")).expect(200, "Saved");
    let stored = project.marks("ada");
    browser.back();
    browser.back();
    browser.press("s\t\x1bo\t");
    browser.settle();
    assert_eq!(["#comment", "#comment-style"].map(|it| browser.value(it)), ["Well done.", "Tidy."]);
    assert_eq!(project.marks("ada"), stored);
    assert!(browser.questions.is_empty());
}

#[test]
fn a_refused_score_stores_no_part_of_itself_and_stays_in_sight() {
    let Some(mut browser) = Browser::start(WIDTH) else { return };
    let project = graded_class();
    let desk = project.review("first", &[]);
    browser.open(&desk.address("student?id=ada"));
    browser.press("s1");
    // The page's own timers fire before one that is set later and for longer.
    browser.run("await new Promise((done) => setTimeout(done, 1000))");
    assert_eq!(browser.settle(), "Not saved yet");
    browser.press("5\noFine.\x1b");
    assert_eq!(browser.settle(), "Not saved: the score for “style” must be from 0 to 5");
    assert!(browser.text("#form-score-style .problem").contains("Stored: nothing."));
    let marks = project.marks("ada");
    assert_eq!((&marks["scores"], &marks["comment"]["mark"]), (&Value::Null, &json!("Fine.")));

    for typed in ["0x3", "1,000", "4.567"] {
        browser.paste("#score-style", typed);
        browser.press("\n");
        assert!(browser.settle().contains("is not a number"), "{typed}");
    }
    browser.click_with_mouse("#form-score-style [data-discard]");
    assert_eq!(browser.value("#score-style"), "");
    browser.press("s9\n");
    browser.settle();
    browser.go("n", "bo");
    assert_eq!(browser.questions, ["beforeunload"]);
    assert_eq!(project.marks("ada"), marks);
}

#[test]
fn a_pause_in_a_comment_saves_it_and_disturbs_no_typing() {
    let Some(mut browser) = Browser::start(WIDTH) else { return };
    let project = graded_class();
    let desk = project.review("first", &[]);
    browser.open(&desk.address("student?id=ada"));
    browser.press("oWell ");
    wait_until("it is saved", || project.marks("ada")["comment"]["mark"] == "Well");
    browser.settle();
    browser.mark("done.\x1b");
    assert_eq!(project.marks("ada")["comment"]["mark"], "Well done.");
}

#[test]
fn fields_follow_another_marker_whose_marks_are_never_replaced_unasked() {
    let Some(mut browser) = Browser::start(WIDTH) else { return };
    let project = graded_class();
    let (mine, theirs) = (project.review("first", &[]), project.review("second", &[]));
    browser.open(&mine.address("student?id=ada"));
    browser.mark("s4\n");
    theirs.mark("ada", swap("score", "style", 4, 2)).expect(200, "Saved");
    browser.mark("oFine.\x1b");
    assert_eq!([browser.value("#score-style"), browser.text("#standing")], ["2", "12 / 15"]);

    // This one arrives just as the marker begins to type.
    theirs.mark("ada", swap("score", "style", 2, 3)).expect(200, "Saved");
    let held = hold_saves(&project);
    browser.press("o!\x1bs");
    drop(held);
    browser.settle();
    assert_eq!(browser.value("#score-style"), "3");
    browser.press("5\n");
    browser.wait_for("one('#conflict').open");
    browser.run("one('#conflict').close()");
    assert_eq!(browser.settle(), "Not saved: second has changed that mark");
    assert_eq!(project.marks("ada")["scores"]["style"]["mark"], 3);
}

#[test]
fn a_save_to_a_killed_server_stays_on_the_page_and_is_not_called_saved() {
    let Some(mut browser) = Browser::start(WIDTH) else { return };
    let project = graded_class();
    let desk = project.review("first", &[]);
    browser.open(&desk.address("student?id=ada"));
    let held = hold_saves(&project);
    browser.press("oFine.\x1bn");
    drop(desk);
    assert_eq!(browser.settle(), "Not saved: cugrade review does not answer");
    drop(held);
    assert_eq!([browser.text("h1"), browser.value("#comment")], ["ada", "Fine."]);
    let desk = project.review("first", &[]);
    browser.open(&desk.address("student?id=ada"));
    assert_eq!(browser.questions, ["beforeunload"]);
    assert_eq!((browser.value("#comment").as_str(), project.marks("ada")), ("", Value::Null));
}

#[test]
fn a_link_waits_for_every_slow_save() {
    let Some(mut browser) = Browser::start(WIDTH) else { return };
    let manual = |id| format!("\n- {{ uses: manual, id: {id}, points: 5 }}");
    let project = graded_class().assignment(&[TASK, &manual("style"), &manual("report")].concat());
    project.grade("class", &[]).expect(0, "");
    let desk = project.review("first", &[]);
    browser.open(&desk.address("student?id=ada"));
    let held = hold_saves(&project);
    browser.leave(|browser| {
        browser.press("oFine.\x1bfu");
        assert_eq!(browser.text("#status"), "Saving…");
        drop(held);
    });
    assert_eq!(browser.text("h1"), "bo");
    assert_eq!(project.settled_scores(), "ada=20 bo= cy= dee=");
    assert!(browser.questions.is_empty());
}

#[test]
fn a_comment_outlasts_a_failed_save_and_the_editing_of_another() {
    let Some(mut browser) = Browser::start(WIDTH) else { return };
    let project = graded_class();
    let desk = project.review("first", &[]);
    browser.open(&desk.address("student?id=ada"));
    browser.mark("dMagic number\t1\n");
    browser.mark("1cFirst.\n");
    with_failing_saves(&project, || {
        browser.press("jcSecond.\t");
        browser.run(
            "document.activeElement.value = '1';
            document.activeElement.dispatchEvent(new Event('input', { bubbles: true }))",
        );
        browser.press("\n");
        assert!(browser.settle().starts_with("Not saved: cannot write"));
    });
    browser.press("jcThird.");
    browser.click("[data-reword]");
    browser.paste("form.remark:focus-within textarea", "First of all.");
    browser.press("\n");
    browser.settle();
    let drafts = "return all('form.remark').map((form) => [form.text.value, form.deduction.value])";
    assert_eq!(browser.run(drafts), json!([["Second.", "1"], ["Third.", ""]]));

    browser.click_with_mouse(".problem:not([hidden]) [data-retry]");
    assert_eq!(browser.settle(), "Not saved yet");
    browser.mark("c\n");
    assert_eq!(project.settled_scores(), "ada=14 bo= cy= dee=");
    let report = project.graded("ada");
    let remarks: Vec<_> = report.list("remarks").iter().map(|remark| &remark["text"]).collect();
    assert_eq!(remarks, ["First of all.", "Magic number\nSecond.", "Third."]);
}

#[test]
fn a_deduction_lists_its_holders_is_deleted_from_all_and_its_number_is_not_used_again() {
    let Some(mut browser) = Browser::start(WIDTH) else { return };
    let project = graded_class();
    let (mine, theirs) = (project.review("first", &[]), project.review("second", &[]));
    let add = |student, text| {
        let change = json!({ "key": null, "now": { "text": text, "points": 1 } });
        theirs.post("deduction", &theirs.request(student, change)).expect(200, "Saved");
    };
    add("cy", "No report");
    theirs.mark("bo", swap("note", "a", (), json!({ "deduction": 1, "text": "Where is it?" })));
    fs::remove_dir_all(project.path("class/cy")).unwrap();
    project.grade("class", &[]).expect(0, "");

    let mut other = Browser::start(WIDTH).unwrap();
    other.open(&theirs.address("student?id=ada"));
    browser.open(&mine.address("student?id=ada"));
    browser.click("#deduction-1 summary");
    assert_eq!(browser.text("#deduction-1 summary"), "2 students · Edit");
    assert_eq!(browser.text(".holders"), "bo, cy (not in the class)");
    browser.click_with_mouse("#deduction-1 [value=remove]");
    browser.mark("");
    assert_eq!(browser.questions, ["confirm"]);
    assert_eq!(project.marks("bo")["notes"]["a"]["mark"], json!({ "text": "Where is it?" }));
    assert_eq!(project.marks("cy")["notes"], Value::Null);

    add("dee", "Another matter");
    other.press("1");
    assert_eq!(other.settle(), "Not saved: someone has removed this deduction");
    assert_eq!(project.marks("ada"), Value::Null);
    assert!(other.text("#deduction-2").contains("Another matter"));
}

#[test]
fn a_deduction_shows_what_it_takes() {
    let Some(mut browser) = Browser::start(WIDTH) else { return };
    let project = graded_class();
    let desk = project.review("first", &[]);
    for (text, rubric) in [("a", Some("frees-memory")), ("b", Some("style")), ("c", None)] {
        let change = json!({ "key": null, "now": { "text": text, "points": 2, "rubric": rubric } });
        desk.post("deduction", &desk.request("dee", change)).expect(200, "Saved");
    }
    browser.open(&desk.address("student?id=dee"));
    browser.mark("s1\n");
    let taken = browser.run("return all('.taken').map((it) => it.textContent)");
    let nothing = "Here it takes nothing.";
    assert_eq!(taken, json!([nothing, "Here it takes only 1.", nothing]));
    assert!(browser.text("#attention").starts_with("It does not compile."));
    assert_eq!(project.settled_scores(), "ada= bo= cy= dee=0");
    let remarks = &project.class()["students"][3]["remarks"];
    assert_eq!(*remarks, json!(["a", "b (-1 in style)", "c"]));
}

#[test]
fn a_reason_is_reworded_for_all() {
    let Some(mut browser) = Browser::start(WIDTH) else { return };
    let project = graded_class();
    let desk = project.review("first", &[]);
    browser.open(&desk.address("student?id=bo"));
    browser.press("eHm");
    browser.click_with_mouse(".mistake .buttons [data-discard]");
    assert_eq!([browser.value(".mistake input"), browser.settle()], ["", ""]);
    for reason in ["Not taught.", "The starter leaks too."] {
        browser.mark(&format!("e{reason}\t\t\n"));
        assert_eq!(browser.text("#status"), "Saved for 2 students");
        for student in ["bo", "cy"] {
            assert_eq!(project.marks(student)["excused"]["device-leak"]["mark"], reason);
        }
    }
}

#[test]
fn the_first_click_saves_a_patch() {
    let Some(mut browser) = Browser::start(WIDTH) else { return };
    let project = graded_class();
    let desk = project.review("first", &[]);
    browser.open(&desk.address("student?id=dee"));
    browser.click_with_mouse(".patching summary");
    let place = "return one('.patch .primary').getBoundingClientRect().x";
    let before = browser.run(place);
    for (name, text) in [("text", &*good()), ("reason", "A slip"), ("penalty", "1")] {
        browser.paste(&format!(".patch [name={name}]"), text);
    }
    assert_eq!(browser.run(place), before);
    browser.run("document.activeElement.blur()");
    browser.click_with_mouse(".patch .primary");
    browser.mark("");
    assert_eq!(project.marks("dee")["patches"]["a.cu"]["mark"]["penalty"], 1);
}

#[test]
fn starter_lines_can_be_read() {
    let Some(mut browser) = Browser::start(WIDTH) else { return };
    let project = graded_class().file("task/starter/a.cu", good());
    project.grade("class", &[]).expect(0, "");
    let desk = project.review("first", &[]);
    browser.open(&desk.address("student?id=bo"));
    for scheme in ["light", "dark"] {
        let features = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
        browser.call("Emulation.setEmulatedMedia", json!({ "features": features }));
        let contrast = browser.run(
            "const channels = (colour) => colour.match(/\\d+/g).slice(0, 3).map((it) => it / 255);
            const paper = channels(getComputedStyle(one('.listing')).backgroundColor);
            const word = one('.given:not(.marked) code span');
            const share = getComputedStyle(word).opacity * getComputedStyle(word.parentNode).opacity;
            const ink = channels(getComputedStyle(word).color)
                .map((it, at) => it * share + paper[at] * (1 - share));
            const light = (colour) => colour.reduce((sum, it, at) =>
                sum + [0.2126, 0.7152, 0.0722][at] * ((it + 0.055) / 1.055) ** 2.4, 0.05);
            return Math.max(light(ink) / light(paper), light(paper) / light(ink))",
        );
        assert!(contrast.as_f64().unwrap() >= 4.5, "{scheme}: {contrast}");
    }
}

#[test]
fn other_programs_cookies_and_a_plus_in_the_address_do_no_harm() {
    let Some(mut browser) = Browser::start(WIDTH) else { return };
    let project = graded_class().file("class/ada/my notes.txt", "Some prose.");
    project.grade("class", &[]).expect(0, "");
    let desk = project.review("first", &[]);
    desk.get("file?id=ada&name=my+notes.txt").expect(200, "Some prose.");
    browser.open(&desk.address(""));
    browser.run("for (let n = 0; n < 40; n++) document.cookie = `c${n}=é${'x'.repeat(4000)}`");
    assert_eq!(browser.run("return document.cookie.length > 160000"), true);
    browser.go("u", "ada");
    browser.mark("f");
}

#[test]
fn a_mark_is_on_the_disk_before_it_is_renamed_and_its_folder_after() {
    let spy = r#"#include <cstdio>
        #include <string>
        #include <unistd.h>
        extern "C" int fsync(int fd) {
            char path[4096] = {};
            readlink(("/proc/self/fd/" + std::to_string(fd)).c_str(), path, sizeof path - 1);
            bool is_in_place = access("out/marking/students/ada.yaml", F_OK) == 0;
            FILE *log = fopen("synced", "a");
            fprintf(log, "%s %s\n", is_in_place ? "after" : "before", path);
            return fclose(log);
        }"#;
    let project = graded_class().file("spy.cpp", spy);
    project
        .run_other(duct::cmd!("g++", "-shared", "-fPIC", "spy.cpp", "-o", "spy.so"))
        .expect(0, "");
    let project = project.env("LD_PRELOAD", "./spy.so");
    project.review("first", &[]).give_style("ada", 4);
    let root = project.path("").canonicalize().unwrap();
    let synced = project.read("synced").replace(root.to_str().unwrap(), "");
    let lines: Vec<&str> = synced.lines().collect();
    assert!(lines[0].starts_with("before /out/marking/students/.cugrade-draft-"), "{synced}");
    assert_eq!(lines[1..], ["after /out/marking/students", "after /out/marking", "after /out"]);
}

#[test]
fn a_file_of_marks_that_was_cut_between_two_marks_stops_every_command() {
    let project = graded_class();
    let desk = project.review("first", &[]);
    desk.give_style("ada", 4);
    desk.mark("ada", swap("comment", "", (), "Fine.")).expect(200, "Saved");
    let name = "out/marking/students/ada.yaml";
    let half = project.read(name).split("comment:").next().unwrap().to_owned();
    let project = project.file(name, &half);
    project.grade("class", &[]).expect(2, "ada.yaml is cut short");
    project.run(&["export", "out"]).expect(2, "ada.yaml is cut short");
    desk.get("student?id=ada").expect(400, "end it with the line `# end`");
    assert_eq!(project.read(name), half);
    assert_eq!(project.file(name, half + "# end\n").settled_scores(), "ada=14 bo= cy= dee=");
}
