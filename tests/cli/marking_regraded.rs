//! What becomes of patches, excuses and comments when a class is graded again.

use serde_json::{Value, json};

use crate::browser::Browser;
use crate::classroom::{TASK, good, leaky};
use crate::desk::{WIDTH, graded_class, swap};
use crate::support::{Project, program};

fn attention_of_dee(project: &Project) -> Value {
    project.settled_scores();
    project.class()["students"][3]["attention"]["kind"].clone()
}

#[test]
fn work_that_does_not_build_needs_a_look_until_it_is_scored_and_a_vain_patch_is_free() {
    let Some(mut browser) = Browser::start(WIDTH) else { return };
    let project = graded_class();
    let desk = project.review("first", &[]);
    browser.open(&desk.address("student?id=dee"));
    browser.mark("foSee me.\x1b");
    assert_eq!(attention_of_dee(&project), "compile-failure");
    browser.patch(&program("", "still wrong"), "3");
    browser.grade_again();
    assert!(browser.text("#attention").starts_with("It does not compile. Even with its patch"));
    assert_eq!(browser.text("#standing"), "5 / 15");
    assert_eq!(attention_of_dee(&project), "compile-failure");
    assert!(!project.read("out/students/dee/report.html").contains("for a penalty"));
    browser.paste("#score-compiles", "0");
    browser.mark("\n");
    assert_eq!(browser.text("#attention"), "");
    assert_eq!(attention_of_dee(&project), Value::Null);
}

#[test]
fn a_patch_outlasts_a_new_readme_and_its_removal_raises_no_score() {
    let Some(mut browser) = Browser::start(WIDTH) else { return };
    let project = graded_class();
    let desk = project.review("first", &[]);
    browser.open(&desk.address("student?id=dee"));
    browser.mark("f");
    browser.patch(&good(), "3");
    let project = project.file("class/dee/README.md", "A late write-up.");
    browser.grade_again();
    assert_eq!(project.scores(), "ada= bo= cy= dee=12");
    assert!(browser.text("#write-ups").contains("A late write-up."));

    browser.click(".patch [data-edits]");
    browser.mark("");
    assert!(browser.text("#standing").ends_with("No score yet"));
    assert_eq!(project.settled_scores(), "ada= bo= cy= dee=");
    browser.leave(|browser| browser.press("h"));
    browser.leave(|browser| browser.click("#grade-again"));
    assert_eq!(browser.text("#unapplied"), "");
    assert_eq!(project.scores(), "ada= bo= cy= dee=5");
}

#[test]
fn each_doubt_has_a_button_that_ends_it() {
    let Some(mut browser) = Browser::start(WIDTH) else { return };
    let project = graded_class();
    let desk = project.review("first", &[]);
    browser.open(&desk.address("student?id=dee"));
    browser.mark("foFine.\x1b");
    browser.patch(&good(), "3");
    let project = project
        .file("class/dee/a.cu", leaky())
        .assignment(&format!("{TASK}\n- {{ uses: manual, id: style, points: 3 }}"));
    project.grade("class", &[]).expect(0, "");
    browser.reload();
    for remedy in ["Remove the patch", "Lower it to 3"] {
        assert_eq!(browser.text("#doubt button"), remedy);
        desk.mark("dee", json!("confirm")).expect(400, "look at it once more");
        browser.click("#doubt button");
        browser.mark("");
    }
    assert_eq!(browser.text("#doubt button"), "The marks still hold");

    // The marker has not seen this version, so they cannot vouch for it.
    let project = project.file("class/dee/a.cu", good());
    project.grade("class", &[]).expect(0, "");
    assert!(browser.text("#source").contains("device-leak"));
    browser.click("#doubt button");
    assert!(browser.settle().starts_with("Not saved: this was graded again"));
    assert!(!browser.text("#source").contains("device-leak"));
    assert_eq!(attention_of_dee(&project), "outdated-marks");
    browser.click("#doubt button");
    browser.mark("");
    assert_eq!(browser.text("#attention"), "");
    assert_eq!(attention_of_dee(&project), Value::Null);
    assert_eq!(project.scores(), "ada= bo= cy= dee=13");
}

#[test]
fn a_comment_on_a_brace_stays_with_it_even_if_the_code_changes_while_it_is_typed() {
    let Some(mut browser) = Browser::start(WIDTH) else { return };
    let loops = "for (int i = 0; i < 2; i++) {\nh++;\n}\nwhile (h) {\nh--;\n}";
    let project = Project::with_task().file("class/ada/a.cu", program("", loops));
    project.grade("class", &[]).expect(0, "");
    let desk = project.review("first", &[]);
    browser.open(&desk.address("student?id=ada"));
    browser.click("#f0-L11 > a");
    browser.mark("The for.\n");
    browser.click("#f0-L14 > a");
    browser.press("The while.");

    let longer = program("", &("if (h) {\n}\n".repeat(4) + loops));
    let project = project.file("class/ada/a.cu", longer);
    project.grade("class", &[]).expect(0, "");
    browser.mark("\n");
    let places = "return all('div.remark').map((note) =>
        [note.previousElementSibling.id, note.querySelector('p').textContent])";
    assert_eq!(browser.run(places), json!([["f0-L19", "The for."], ["f0-L22", "The while."]]));
    project.settled_scores();
    let remarks = json!(["a.cu:19: The for.", "a.cu:22: The while."]);
    assert_eq!(project.class()["students"][0]["remarks"], remarks);
}

#[test]
fn excusing_a_timeout_gives_back_the_rubrics_that_it_skipped() {
    let Some(mut browser) = Browser::start(WIDTH) else { return };
    let project = Project::new()
        .assignment(&format!("limits: {{ seconds: 1 }}\n{TASK}"))
        .file("class/ada/a.cu", "int main() { for (volatile int i = 0;; i = 1); }");
    project.grade("class", &[]).expect(0, "");
    let (page, skipped) = ("out/students/ada/report.html", "Fix that step");
    assert!(project.scores() == "ada=2" && project.read(page).contains(skipped));
    let desk = project.review("first", &[]);
    browser.open(&desk.address("student?id=ada"));
    browser.mark("eOur limit was too tight.\n");
    assert_eq!(project.settled_scores(), "ada=10");
    assert!(!project.read(page).contains(skipped));
    let mistake = project.graded("ada").0["excused"][0]["mistake"].take();
    let undo = swap("excuse", mistake.as_str().unwrap(), "Our limit was too tight.", ());
    desk.mark("ada", undo).expect(200, "Saved");
    assert_eq!(project.settled_scores(), "ada=2");
}
