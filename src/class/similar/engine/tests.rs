use proptest::prelude::*;

use super::*;

const HISTOGRAM: &str = "\
__global__ void count(const char *text, int length, int *bins) {
    __shared__ int local[128];
    for (int bin = threadIdx.x; bin < 128; bin += blockDim.x) { local[bin] = 0; }
    int stride = gridDim.x * blockDim.x;
    int first = blockIdx.x * blockDim.x + threadIdx.x;
    for (int at = first; at < length; at += stride) {
        if (text[at] >= 0) { atomicAdd(&local[text[at]], 1); }
    }
    for (int bin = threadIdx.x; bin < 128; bin += blockDim.x) {
        atomicAdd(&bins[bin], local[bin]);
    }
}
";

const MEDIAN: &str = "\
int median(const int *bins, int total) {
    int seen = 0, half = (total + 1) / 2;
    for (int bin = 0; bin < 128; bin++) {
        seen += bins[bin];
        if (seen >= half && bins[bin] != 0) { return bin * 2 - bins[bin] % 2; }
    }
    printf(\"only %d of %d\", seen, total);
    return -1;
}
";

const DISGUISED: &str = "\
// All my own work.
long middle(long *h, size_t n)
{
  long sum = 0, goal = (1 + n) / 2;
  for (unsigned k = 0; 128 > k; ++k) {
    sum = sum + h[k];
    float spare = 3.5f * 7;
    if (goal <= sum && h[k] != 0)
      return 2 * k - h[k] % 2;
  }
  printf(\"short\", sum, n); return -1;
}
__global__ void tally(char *__restrict__ s, size_t n, int *h)
{
  __shared__ unsigned mine[128u]; /* One
  for each block. */
  for (int k = threadIdx.x; k < 128; k += blockDim.x) mine[k] = 0;
  const int start = threadIdx.x + (blockDim.x * blockIdx.x);
  const int jump = gridDim.x * blockDim.x;
  for (int p = start; p < n; p = p + jump)
    if (s[p] >= 0) atomicAdd(&mine[s[p]], 1);
  for (int k = threadIdx.x; k < 128; k += blockDim.x) atomicAdd(&h[k], mine[k]);
}
";

fn file(text: &str) -> SourceFile {
    SourceFile { name: "work.cu".to_owned(), text: text.to_owned() }
}

fn work(texts: &[&str]) -> Work {
    Work { files: texts.iter().map(|text| file(text)).collect(), is_earlier: false, group: None }
}

fn original() -> Work {
    work(&[HISTOGRAM, MEDIAN])
}

/// A function that shares no statement with that of another seed.
fn unrelated(seed: usize, length: usize) -> String {
    let line = |line| format!("a[{line}] = a[{seed}] * b + {seed};\n");
    format!("void f(int *a, int b) {{\n{}}}\n", (0..length).map(line).collect::<String>())
}

fn class(copies: usize, others: usize) -> Vec<Work> {
    let others = (0..others).map(|seed| work(&[&unrelated(seed, 20)]));
    (0..copies).map(|_| original()).chain(others).collect()
}

fn closest(works: &[Work], given: &[SourceFile]) -> Vec<Pair> {
    Comparison::new(works, given).closest(usize::MAX)
}

fn paired(works: &[Work], given: &[SourceFile]) -> Vec<[usize; 2]> {
    closest(works, given).iter().map(|pair| pair.works).collect()
}

fn shapes(text: &str) -> Vec<u64> {
    statements(&[file(text)]).iter().map(|statement| statement.shape).collect()
}

#[test]
fn a_disguised_copy_is_a_perfect_match() {
    let pairs = closest(&[original(), work(&[&unrelated(1, 20)]), work(&[DISGUISED])], &[]);
    assert_eq!(pairs, [Pair { works: [0, 2], similarity: 1.0, shared_lines: 16 }]);
}

#[test]
fn passages_follow_functions_that_moved() {
    let comparison = Comparison::new(&[original(), work(&[DISGUISED])], &[]);
    let extent = |file, lines| Extent { file, lines };
    let histogram = [extent(0, 1..=10), extent(0, 13..=22)];
    let median = [extent(1, 1..=8), extent(0, 2..=11)];
    assert_eq!(
        comparison.passages(0, 1),
        [histogram.clone(), median.clone()].map(|sides| Passage { sides })
    );
    assert_eq!(
        comparison.passages(1, 0),
        [median, histogram].map(|[left, right]| Passage { sides: [right, left] })
    );
}

#[test]
fn padding_does_not_hide_a_copy() {
    let padded = work(&[&(unrelated(1, 300) + DISGUISED + &unrelated(2, 300))]);
    assert_eq!(closest(&[padded, original()], &[])[0].similarity, 1.0);
}

#[test]
fn a_whole_copy_is_closer_than_a_part() {
    let part = work(&[HISTOGRAM, &unrelated(1, 20)]);
    let works = [part, original(), work(&[DISGUISED])];
    let pairs = closest(&works, &[]);
    assert_eq!((pairs.len(), pairs[0].works), (3, [1, 2]));
    assert!(pairs[1].similarity < 0.7);
    assert_eq!(Comparison::new(&works, &[]).closest(1), pairs[..1]);
}

#[test]
fn a_ring_of_five_is_not_common_in_a_small_class() {
    assert_eq!(paired(&class(5, 3), &[]).len(), 10);
}

#[test]
fn what_most_of_the_class_wrote_is_no_lead() {
    assert!(paired(&class(11, 9), &[]).is_empty());
}

#[test]
fn one_odd_statement_in_a_common_program_is_no_lead() {
    let odd = HISTOGRAM.replace("first = ", "first = 0 + ");
    let mut works = class(10, 0);
    works.extend([work(&[&odd, MEDIAN]), work(&[&odd, MEDIAN])]);
    assert!(paired(&works, &[]).is_empty());
}

#[test]
fn an_untouched_starter_is_similar_to_nothing() {
    let works = [original(), original(), work(&[DISGUISED])];
    assert!(paired(&works, &original().files).is_empty());
}

#[test]
fn given_code_is_not_marked() {
    let comparison = Comparison::new(&class(2, 0), &[file(MEDIAN)]);
    let files: Vec<usize> =
        comparison.passages(0, 1).iter().map(|passage| passage.sides[0].file).collect();
    assert_eq!(files, [0]);
}

#[test]
fn two_earlier_works_are_never_paired() {
    let earlier = || Work { is_earlier: true, ..original() };
    assert_eq!(paired(&[earlier(), original(), earlier()], &[]), [[0, 1], [1, 2]]);
}

#[test]
fn an_empty_class_and_empty_works_have_no_pairs() {
    assert!(paired(&[], &[]).is_empty());
    assert!(paired(&[work(&[]), work(&[""])], &[]).is_empty());
}

#[test]
fn spellings_of_one_statement_have_one_shape() {
    for [one, other] in [
        ["i++;", "i = i + 1;"],
        ["a[i] *= 2;", "a[i] = a[i] * 2.0f;"],
        ["k<<<1, n>>>(a);", "k << <1, n> > >(a);"],
        ["#define N 8\nf(N);", "#include <a.h>\nconst int N 8; f(N);"],
        ["f(\"a;\\\"\", ';');", "größe(\"\", 'b');"],
    ] {
        assert!(!shapes(one).is_empty());
        assert_eq!(shapes(one), shapes(other), "{one}");
    }
    assert_ne!(shapes("a = b + c;"), shapes("a = b - c;"));
}

#[test]
fn names_must_be_changed_consistently() {
    let hash = |text| fingerprints(&statements(&[file(text)]))[0].hash;
    assert_eq!(hash("a = b; c = a; d = c;"), hash("p = q; r = p; s = r;"));
    assert_ne!(hash("a = b; c = a; d = c;"), hash("p = q; r = q; s = q;"));
}

#[test]
fn an_open_quote_hides_only_its_line() {
    let broken = format!("\"never closed\n;{HISTOGRAM}{MEDIAN}/* nor is this");
    assert_eq!(closest(&[original(), work(&[&broken])], &[])[0].similarity, 1.0);
}

#[test]
fn a_file_of_endless_repetition_does_not_hide_a_copy() {
    for piece in ["a = b;", "(", "{", "\"", "/* ", "< ", "#  ", "x", "\0\u{fffd}"] {
        let junk = piece.repeat(10_000);
        let works = [work(&[&junk, DISGUISED]), work(&[&junk, HISTOGRAM, MEDIAN])];
        assert_eq!(closest(&works, &[])[0].similarity, 1.0, "{piece}");
    }
}

proptest! {
    #[test]
    fn passages_lie_inside_any_text(text in r#"([ab1;;=+(){}\[<"'\\/*#\n é]|if|for|#define|\PC){0,300}"#) {
        let comparison = Comparison::new(&[work(&[&text]), work(&[&text])], &[]);
        for Extent { lines, .. } in comparison.passages(0, 1).iter().flat_map(|passage| &passage.sides) {
            prop_assert!(1 <= *lines.start() && lines.start() <= lines.end());
            prop_assert!(*lines.end() as usize <= text.lines().count());
        }
        prop_assert!(comparison.closest(1).iter().all(|pair| pair.similarity <= 1.0));
    }
}
