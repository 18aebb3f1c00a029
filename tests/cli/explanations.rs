//! From a wrong answer to the line that made it: the first error, the small case, and `why`.

use serde_json::Value;

use crate::support::{Project, Report};

/// `slip` chooses a mistake, so that one build has them all.
const PRODUCT: &str = r#"__global__ void product(int slip, int m, int k, const float *a, const float *x, float *y) {
    __shared__ float tile[8];
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = slip == 4 && row < m ? y[row] : 0;
    for (int start = 0; start < (slip == 1 ? k / 8 * 8 : k); start += 8) {
        tile[threadIdx.x] = start + threadIdx.x < k ? x[start + threadIdx.x] : 0;
        __syncthreads();
        for (int i = 0; i < 8 && start + i < k && row < m; i++) {
            int at = slip == 2 ? (start + i) * m + row : row * k + start + i;
            sum += (slip == 5 ? 2 : 1) * a[at] * tile[i];
        }
        __syncthreads();
    }
    if (row < (slip == 3 ? m / 8 * 8 : m)) y[row] = sum;
}
void run(int slip, int m, int k, const float *a, const float *x, float *y) {
    int blocks = (m + 7) / 8;
    product<<<blocks, 8>>>(slip, m, k, a, x, y);
}
"#;
const REFERENCE: &str = "void run(int, int m, int k, const float *a, const float *x, float *y) {\n\
    for (int i = 0; i < m; i++) { y[i] = 0; for (int j = 0; j < k; j++) y[i] += a[i * k + j] * x[j]; }\n}\n";

/// It has only a reference, as a handout does.
fn product(cases: &str) -> Project {
    Project::new().file("a.cu", PRODUCT).file("task/right.cpp", REFERENCE).assignment(&format!(
        "function:\n  declaration: 'void run(int slip, int m, int k, const float a[m][k], const float x[k], float y[m])'\n  \
         inputs: {{ a: {{ min: 1, max: 9, whole: true }}, x: {{ min: 1, max: 9, whole: true }} }}\n  reference: right.cpp\n\
         cases: [{cases}]\nrubrics: [{{ uses: result, points: 1 }}]"
    ))
}

fn with_slip(slip: u32) -> Project {
    product(&format!(
        "{{ name: c, values: {{ slip: {slip}, m: 21, k: 20 }} }}, {{ name: d, values: {{ slip: 0, m: 2, k: 3 }} }}"
    ))
}

#[track_caller]
fn assert_leads_to(report: &Report, line: u64, words: &[&str]) {
    let finding = &report.0["findings"][0];
    let labels = finding["labels"].as_array().unwrap();
    let has_line = labels.len() <= 5 && labels.iter().any(|label| label["line"] == line);
    assert!(
        has_line && words.iter().all(|word| finding.to_string().contains(word)),
        "{line} {words:?} {finding:#}"
    );
}

#[test]
fn each_kind_of_slip_is_told_with_its_line() {
    for (slip, line, words) in [
        (1, 5, &["`y[0]` ignores `a[0][16..19]` and `x[16..19]`, which no thread reads"][..]),
        (2, 9, &["where the answer uses `a[0][1..19]`"]),
        (
            3,
            14,
            &["no thread stores `y[16]`", "they are among the last 5", "................#####"],
        ),
        (4, 4, &["line 4 reads before anything has set it"]),
        (5, 10, &["each is 2 times the right value", "uses the same elements as the answer does"]),
    ] {
        assert_leads_to(&with_slip(slip).check_task(), line, words);
    }
}

#[test]
fn the_smallest_failing_case_is_shown_whole_and_can_be_run() {
    let project = with_slip(5);
    let said = project.run(&["check", "a.cu", "-a", "task"]).stdout;
    let shown = ["add `-- slip=5 m=1 k=1` to", "input a = ", "expected y = ", "got y = "];
    assert!(shown.iter().all(|words| said.contains(words)) && said.lines().count() < 45, "{said}");
    let small = project.check(&["a.cu", "-a", "task", "--", "slip=5", "m=1", "k=1"]);
    assert_leads_to(&small, 10, &["wrong-result", "`y[0]` is"]);
    let page = project.run(&["check", "a.cu", "-a", "task", "--format", "html"]).stdout;
    assert!(page.contains("was computed, line by line"));
}

#[test]
fn a_hidden_failure_gives_a_public_case_and_its_hint_and_nothing_of_its_own() {
    let project = product(
        "{ name: round, values: { slip: 1, m: 8, k: 16 } }, \
         { name: secret, hidden: true, hint: Try other sizes, values: { slip: 1, m: 777, k: 53 } }",
    );
    let report = project.check_task();
    assert_leads_to(
        &report,
        5,
        &["a hidden case fails, and so does this small one", "hint: Try other sizes"],
    );
    let mut rest = report.0.clone();
    rest["profile"] = Value::Null;
    assert!(
        ["777", "secret", "k=53"].iter().all(|secret| !rest.to_string().contains(secret)),
        "{rest:#}"
    );
}

#[test]
fn why_tells_one_elements_story_through_shared_memory() {
    let project = with_slip(0);
    let why = |element| {
        project.run(&[
            "why",
            element,
            "a.cu",
            "-a",
            "task",
            "--",
            "0",
            "2",
            "9",
            "a=2",
            "x=1,2,3,4,5,6,7,8,9",
        ])
    };
    insta::assert_snapshot!(why("y[1]").stdout);
    for (element, words) in [
        ("y[2]", "here the array is `y[2]`"),
        ("z[0]", "no output `z`"),
        ("y[", "is not an element"),
    ] {
        assert!(
            why(element).status == 2 && why(element).stderr.contains(words),
            "{}",
            why(element).stderr
        );
    }
}

#[test]
fn why_finds_the_block_that_matters_in_a_launch_that_is_too_large_to_follow() {
    let values = ["slip=5", "m=40000", "k=400", "a=3", "x=1"];
    let told =
        with_slip(0).run(&[&["why", "y[31007]", "a.cu", "-a", "task", "--"], &values[..]].concat());
    let told = told.expect(0, "is 2400, and the right value is 1200");
    assert!(told.stdout.contains("stores 2400 in `y[31007]`"), "{}", told.stdout);
    assert!(!told.stdout.contains("not followed"), "{}", told.stdout);
}

const TWO_PASSES: &str = r#"#include <cstdio>
__global__ void pairs(const int *in, int *out) {
    out[threadIdx.x] = in[2 * threadIdx.x] + in[2 * threadIdx.x + 1];
}
int main(int argc, char **) {
    int numbers[4] = {1, 20, 300, 4000}, total, *d_in, *d_half, *d_total;
    cudaMalloc(&d_in, 16);
    cudaMalloc(&d_half, 8);
    cudaMalloc(&d_total, 4);
    cudaMemcpy(d_in, numbers, 16, cudaMemcpyHostToDevice);
    pairs<<<1, 2>>>(d_in, d_half);
    pairs<<<1, 1>>>(CAN_SLIP && argc == 2 ? d_in : d_half, d_total);
    cudaMemcpy(&total, d_total, 4, cudaMemcpyDeviceToHost);
    printf("%d\n", total + (CAN_SLIP && argc == 3));
}
"#;

#[test]
fn a_wrong_text_is_followed_back_through_the_launches_of_a_whole_program() {
    let own = TWO_PASSES.replace("CAN_SLIP && ", "");
    let project = Project::new().file("a.cu", own).file("task/solution/a.cu", TWO_PASSES.replace("CAN_SLIP", "0")).assignment(
        "cases: [{ name: kernel, args: [x] }, { name: host, args: [x, y] }]\nrules: { unused-result: off, unread-input: off }\n\
         rubrics: [{ uses: output, points: 1, with: { equals: { from: solution } } }]",
    );
    let check = |case| project.check(&["a.cu", "-a", "task", "--case", case]);
    assert_leads_to(
        &check("kernel"),
        12,
        &[
            "`total[0]` is 21, but should be 4321",
            "ignores `d_in[2..3]`",
            "stores it in `d_half[1]`",
        ],
    );
    assert!(
        check("host").0["findings"][0].to_string().contains("come back from the GPU are right")
    );
    insta::assert_snapshot!(project.run(&["why", "total", "a.cu", "--no-assignment"]).stdout);
}

#[test]
fn a_kernel_is_not_blamed_for_differing_from_the_solution_where_any_number_will_do() {
    let solution = crate::support::program("", "");
    let own = solution.replace("*p = 7", "*p = 8").replace("h=%d", "h = %d");
    let blames_kernel = |matcher: &str| {
        let rubrics = format!("rubrics: [{{ uses: output, points: 1, with: {{ {matcher} }} }}]");
        let project = Project::new()
            .assignment(&rubrics)
            .file("task/solution/a.cu", &solution)
            .file("a.cu", &own);
        project.check_task().errors() != ["wrong-output"]
    };
    assert_eq!(["regex: 'h=[0-9]'", "contains: h=7"].map(blames_kernel), [false, true]);
}
