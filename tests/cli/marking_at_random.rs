//! Two TAs mark at random, each in a browser and with a server of their own, beside a model of what
//! they were told is saved. `CUGRADE_TEST_SEED` picks another run.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::browser::Browser;
use crate::desk::{Desk, WIDTH, graded_class};
use crate::support::Project;

const STEPS: usize = 50;
/// With what the checks give them. They are few, so that the TAs get in each other's way.
const STUDENTS: [(&str, u64); 2] = [("ada", 10), ("bo", 8)];
const MAX_STYLE: u64 = 5;

#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
struct Marks {
    style: String,
    comment: String,
    has_deduction: bool,
    notes: BTreeSet<String>,
}

impl Marks {
    fn on_page(browser: &mut Browser) -> Marks {
        let shown = browser.run(
            "return {
                style: one('#score-style').value,
                comment: one('#comment').value,
                has_deduction: one('#give-1').ariaPressed === 'true',
                notes: all('div.remark > p').map((words) => words.textContent),
            }",
        );
        serde_json::from_value(shown).unwrap()
    }

    fn in_file(project: &Project, student: &str) -> Marks {
        let sheet = project.marks(student);
        let notes = || sheet["notes"].as_object().into_iter().flat_map(|notes| notes.values());
        let style = sheet["scores"]["style"]["mark"].as_u64();
        Marks {
            style: style.map(|points| points.to_string()).unwrap_or_default(),
            comment: sheet["comment"]["mark"].as_str().unwrap_or_default().to_owned(),
            has_deduction: notes().any(|note| note["mark"]["deduction"] == 1),
            notes: notes().flat_map(|note| note["mark"]["text"].as_str()).map(Into::into).collect(),
        }
    }

    fn score(&self, checked: u64) -> Option<u64> {
        let style: u64 = self.style.parse().ok().or(self.has_deduction.then_some(MAX_STYLE))?;
        Some(checked + style.saturating_sub(self.has_deduction.into()))
    }
}

struct Dice(blake3::OutputReader);

impl Dice {
    fn below(&mut self, count: usize) -> usize {
        let mut bytes = [0; 2];
        self.0.fill(&mut bytes);
        usize::from(u16::from_le_bytes(bytes)) % count
    }
}

struct Ta {
    name: &'static str,
    browser: Browser,
    desk: Option<Desk>,
    student: usize,
}

impl Ta {
    fn open(&mut self, project: &Project, student: usize) {
        let desk = self.desk.get_or_insert_with(|| project.review(self.name, &[]));
        self.browser.open(&desk.address(&format!("student?id={}", STUDENTS[student].0)));
        self.student = student;
    }

    /// Makes one change, maybe with a kill during its save, and gives what must be stored after it.
    fn edit(
        &mut self,
        project: &Project,
        stored: &Marks,
        dice: &mut Dice,
        kind: usize,
        step: usize,
    ) -> Marks {
        let words = &format!("w{step}");
        let (seen, mut wanted) = (Marks::on_page(&mut self.browser), stored.clone());
        let (mut is_valid, mut must_ask) = (true, false);
        match kind {
            0 | 1 => {
                let points = dice.below(8) as u64;
                (wanted.style, is_valid) = (points.to_string(), points <= MAX_STYLE);
                must_ask = is_valid && ![&seen.style, &wanted.style].contains(&&stored.style);
                self.browser.press(&format!("s{points}\n"));
            }
            2 => {
                (wanted.comment, must_ask) = (words.to_owned(), seen.comment != stored.comment);
                self.browser.paste("#comment", words);
                self.browser.run("one('#comment').blur()");
            }
            3 => {
                wanted.has_deduction = !seen.has_deduction;
                self.browser.press("1");
            }
            _ => {
                wanted.notes.insert(words.to_owned());
                self.browser.press(&format!("jc{words}\n"));
            }
        }
        let is_killed = dice.below(5) == 0;
        if is_killed {
            // The kill falls at different points of the save.
            (0..dice.below(8)).for_each(|_| _ = self.browser.run(""));
            self.desk = None;
        }
        let insists = dice.below(2) == 0;
        self.browser.wait_for("one('#conflict').open || document.body.ariaBusy === 'false'");
        let asks = self.browser.run("return one('#conflict').open") == true;
        assert!(asks == must_ask || (is_killed && !asks), "{seen:?} {stored:?} {wanted:?}");
        if asks {
            self.browser.click(if insists { "[value=yours]" } else { "[value=theirs]" });
        }
        let status = self.browser.settle();
        println!("{words}: {} was asked: {asks}, killed: {is_killed}, told: {status}", self.name);
        let is_acknowledged = status.starts_with("Saved");
        assert!(is_killed || is_acknowledged == (is_valid && (insists || !asks)), "{status}");
        if is_killed {
            self.open(project, self.student);
        } else if !is_valid {
            self.browser.click("#form-score-style [data-discard]");
        }
        // A kill may fall between a save and its answer.
        let is_unanswered =
            is_killed && is_valid && Marks::in_file(project, STUDENTS[self.student].0) == wanted;
        if is_acknowledged || is_unanswered { wanted } else { stored.clone() }
    }
}

#[test]
fn pages_files_and_grades_agree_after_random_marking_by_two() {
    let [Some(first), Some(second)] = [(); 2].map(|()| Browser::start(WIDTH)) else { return };
    let seed = std::env::var("CUGRADE_TEST_SEED").unwrap_or_else(|_| "1".to_owned());
    let mut dice = Dice(blake3::Hasher::new().update(seed.as_bytes()).finalize_xof());
    let project = graded_class();
    let desk = project.review("first", &[]);
    let new = json!({ "key": null, "now": { "text": "Untidy", "points": 1, "rubric": "style" } });
    desk.post("deduction", &desk.request("dee", new)).expect(200, "Saved");
    let mut tas = [("first", first, Some(desk)), ("second", second, None)]
        .map(|(name, browser, desk)| Ta { name, browser, desk, student: 0 });
    tas.iter_mut().for_each(|ta| ta.open(&project, 0));

    let mut model = [Marks::default(), Marks::default()];
    let mut grading: Option<duct::Handle> = None;
    let finish = |grading: Option<duct::Handle>| {
        let succeeded = grading.is_none_or(|it| it.wait().unwrap().status.success());
        assert!(succeeded, "{}", project.read("log"));
    };
    let mut kind = 0;
    for step in 0..STEPS {
        // They stay together and mostly take turns at one kind of mark, so that conflicts are common.
        if dice.below(3) == 0 {
            kind = dice.below(5);
        }
        let ta = &mut tas[(step + usize::from(dice.below(5) == 0)) % 2];
        let (student, other) = (ta.student, dice.below(STUDENTS.len()));
        match dice.below(12) {
            0 => ta.browser.reload(),
            1 => {
                tas.iter_mut().for_each(|ta| ta.open(&project, other));
                continue;
            }
            2 => {
                ta.open(&project, 1 - student);
                ta.browser.back();
                ta.student = student;
                ta.browser.press("s\t\x1bo\x1b");
                ta.browser.settle();
            }
            3 => {
                // Marking goes on while it runs.
                finish(grading.take());
                let write_up = format!("class/{}/report.md", STUDENTS[other].0);
                std::fs::write(project.path(&write_up), step.to_string()).unwrap();
                grading = Some(project.start_grading(&[]));
                continue;
            }
            _ => model[student] = ta.edit(&project, &model[student], &mut dice, kind, step),
        }
        let (id, wanted) = (STUDENTS[ta.student].0, &model[ta.student]);
        assert_eq!(Marks::in_file(&project, id), *wanted, "seed {seed}, step {step}");
        assert_eq!(Marks::on_page(&mut ta.browser), *wanted, "seed {seed}, step {step}");
    }
    finish(grading);

    for (student, ((id, checked), marks)) in STUDENTS.into_iter().zip(&model).enumerate() {
        let score = marks.score(checked);
        let cell = format!("{id}={} ", score.map(|it| it.to_string()).unwrap_or_default());
        // No further command is run, so the servers and the gradings must have done this.
        crate::classroom::wait_until(&cell, || project.scores().contains(&cell));
        assert_eq!(Marks::in_file(&project, id), *marks, "seed {seed}");
        assert_eq!(project.graded(id).0["score"], score.map_or(Value::Null, Value::from));
        for ta in &mut tas {
            ta.open(&project, student);
            assert_eq!(Marks::on_page(&mut ta.browser), *marks, "seed {seed}");
            let standing = score.map_or("No score yet".to_owned(), |it| format!("{it} / 15"));
            assert!(ta.browser.text("#standing").ends_with(&standing), "seed {seed}");
        }
    }
}
