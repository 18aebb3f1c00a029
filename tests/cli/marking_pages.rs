//! `cugrade review`, as a TA uses it in a browser.

use serde_json::json;

use crate::browser::Browser;
use crate::classroom::{good, leaky};
use crate::desk::{SLIP, WIDTH, graded_class, swap};
use crate::support::{BODY_LINE, Project, program};

#[test]
fn a_class_is_marked_from_the_keyboard_and_nothing_is_lost() {
    let Some(mut browser) = Browser::start(WIDTH) else { return };
    let project = graded_class();
    let desk = project.review("first", &[]);
    browser.open(&desk.address(""));
    assert!(browser.text(".notice").starts_with("4 of 4 left to mark"));

    browser.go("u", "ada");
    browser.mark("s4,5\n");
    browser.mark("jjjjcA clear name.\n");
    browser.mark("oWell done.\x1b");
    assert_eq!([browser.text("#standing"), browser.text("#left")], ["14.5 / 15", "3"]);

    browser.go("u", "bo");
    browser.mark("dNo comments\t1\t\n");
    assert_eq!(browser.text("#standing"), "12 / 15");
    browser.go("u", "cy");
    browser.mark("1");

    drop(desk);
    browser.press("f1");
    browser.wait_for("one('#status').value.startsWith('Not saved')");
    let desk = project.review("second", &[]);
    browser.open(&desk.address("student?id=cy"));
    assert_eq!([browser.text("#standing"), browser.text("#left")], ["12 / 15", "1"]);

    // A change to the deduction, and then an excuse, reach both who have them.
    browser
        .run("one('#deduction-1 details').open = true; one('#deduction-1 [name=points]').select()");
    browser.mark("2\n");
    browser.mark("eThe starter leaks too.\t\t\n");
    assert_eq!(browser.text("#standing"), "13 / 15");

    browser.go("u", "dee");
    browser.mark("f");
    browser.patch(&good(), "3");
    project.run(&["export", "out"]).expect(2, "a patch or an excuse for dee has changed");
    browser.grade_again();
    assert_eq!(browser.text("#left"), "0");
    drop(desk);

    let scores = "ada=14.5 bo=13 cy=13 dee=12";
    assert_eq!(project.scores(), scores);
    project.grade("class", &["--rerun"]).expect(0, "");
    assert_eq!(project.scores(), scores);
    assert_eq!(project.read("class/dee/a.cu"), program("", SLIP));

    let heads =
        "Identifier,Full name,Status,Grade,Maximum Grade,Last modified (grade),Feedback comments\n";
    let row = |(id, number)| format!("Participant {number},{id},Submitted,,15,-,\n");
    let rows: Vec<String> = ["ada", "bo", "cy", "dee"].iter().zip(1..).map(row).collect();
    let project = project.file("worksheet.csv", heads.to_owned() + &rows.concat());
    project.run(&["export", "out", "--gradebook", "worksheet.csv"]).expect(0, "4 grades");
    let upload = project.read("out/upload.csv");
    for words in [",14.5,", "Well done.", "a.cu:5: A clear name.", "No comments (-2 in style)"] {
        assert!(upload.contains(words), "{words}: {upload}");
    }
    let wanted = [
        ("ada", "a.cu:5 A clear name."),
        ("bo", "Excused: device-leak. The starter leaks too."),
        ("dee", "for a penalty of 3: A stray word"),
    ];
    for (student, words) in wanted {
        let page = project.path(&format!("out/students/{student}/report.html"));
        browser.open(&format!("file://{}", page.display()));
        assert!(browser.text("#staff").contains(words), "{}", browser.text("#staff"));
    }
}

#[test]
fn a_conflict_is_shown_and_the_marker_decides() {
    let Some(mut browser) = Browser::start(WIDTH) else { return };
    let project = graded_class();
    let (mine, theirs) = (project.review("first", &[]), project.review("second", &[]));
    browser.open(&mine.address("student?id=ada"));
    let mut stored = None;
    for (their_score, choice, wanted) in [(2, "theirs", "ada=12 "), (3, "yours", "ada=15 ")] {
        theirs.mark("ada", swap("score", "style", stored, their_score)).expect(200, "Saved");
        stored = Some(their_score);
        browser.press("s5\n");
        browser.wait_for("one('#conflict').open");
        assert_eq!(browser.text("#conflict h2"), "Someone else has changed the score for style");
        assert_eq!(browser.text("#conflict dl"), format!("Theirs (second) {their_score} Yours 5"));
        browser.click(&format!("#conflict [value={choice}]"));
        browser.wait_for("document.body.ariaBusy === 'false'");
        assert!(project.settled_scores().starts_with(wanted), "{}", project.scores());
        assert_eq!(
            browser.value("#score-style"),
            project.marks("ada")["scores"]["style"]["mark"].to_string()
        );
    }
}

#[test]
fn a_mistake_leads_through_everyone_who_made_it() {
    let Some(mut browser) = Browser::start(WIDTH) else { return };
    let project = graded_class();
    let desk = project.review("first", &[]);
    browser.open(&desk.address(""));
    browser.click("a[href$='mistake=device-leak']");
    browser.wait_for("one('#desk')");
    assert!(browser.text("#whereabouts").starts_with("1 of 2 with device-leak"));
    assert_eq!(browser.text(".cursor > a"), BODY_LINE.to_string());
    browser.go("n", "cy");
    browser.mark("eAgreed in office hours.\n");
    assert_eq!(browser.run("return one('[data-press=n]')"), json!(null));
    let checked = ["bo", "cy"].map(|id| project.graded(id).0["checked_score"].as_f64());
    assert_eq!(checked, [Some(8.0), Some(10.0)]);
}

#[test]
fn students_files_stay_text_and_another_origin_gets_nothing() {
    const HOSTILE: &str = "</textarea></script>\"'><img src=x onerror=window.ran=1>";
    let Some(mut browser) = Browser::start(390) else { return };
    let notebook =
        json!({ "nbformat": 4, "cells": [{ "cell_type": "markdown", "source": ["# Prose"] }] });
    let project = Project::with_task()
        .file("class/ada/a.cu", format!("#error {HOSTILE}\n"))
        .file(
            "class/ada/report.md",
            format!("# Title\n\n{HOSTILE}\n\n[link](javascript:ran=1) ![](p.png)"),
        )
        .file("class/ada/p.png", "<script>ran = 1</script>")
        .file("class/ada/notes<b>.txt", HOSTILE)
        .file("class/ada/work.ipynb", notebook.to_string())
        .file("class/ada/scan.pdf", "<script>ran = 1</script>")
        .file("class/bo/a.cu", good())
        .file("class/cy/a.cu", leaky());
    project.grade("class", &[]).expect(0, "");
    let desk = project.review("first", &[]);
    desk.mark("ada", swap("comment", "", (), HOSTILE)).expect(200, "Saved");
    browser.open(&desk.address("student?id=ada"));
    let seen = browser.run(
        "return [
            'ran' in window,
            all('img').map((picture) => picture.getAttribute('src')),
            all('#write-ups summary, #write-ups h1').map((head) => head.textContent),
            one('#write-ups pre').textContent,
            one('#comment').value,
            one('.editor').value,
            document.documentElement.scrollWidth,
        ]",
    );
    let heads = ["report.md", "Title", "scan.pdf", "work.ipynb", "Prose", "notes<b>.txt"];
    let source = format!("#error {HOSTILE}\n");
    assert_eq!(
        seen,
        json!([false, ["file?id=ada&name=p%2Epng"], heads, HOSTILE, HOSTILE, source, 390])
    );
    desk.get("file?id=ada&name=scan.pdf").expect(200, "content-type: application/octet-stream");
    desk.get("file?id=ada&name=../../overrides.yaml").expect(400, "handed in no");
    desk.get("student?id=../ada").expect(400, "no student");

    // Even with the token, a page from elsewhere can neither read a reply nor have a change taken.
    let project = project.file("elsewhere.html", "<!doctype html>");
    browser.open(&format!("file://{}", project.path("elsewhere.html").display()));
    let (page, route) = (desk.address(""), desk.address("marks"));
    let body = json!(desk.request("bo", json!([swap("score", "output", (), 0)])));
    let outcomes = browser.run(&format!(
        "const post = {{ method: 'POST', body: {body} }};
        const headers = {{ 'content-type': 'application/json' }};
        const tries = [
            fetch('{page}'),
            fetch('{route}', {{ ...post, headers }}),
            fetch('{route}', {{ ...post, mode: 'no-cors' }}),
        ];
        return (await Promise.allSettled(tries)).map((outcome) => outcome.status)"
    ));
    assert_eq!(outcomes, json!(["rejected", "rejected", "rejected"]));
    assert_eq!(project.scores(), "ada=0 bo=10 cy=8");
}
