//! The variables that a file declares, and which local ones are read before they are set.

use std::collections::HashMap;

use tree_sitter::Node;

use crate::evidence::{Location, SourceFile};

/// Finding a node's parents is slow, so a file's later declarations are not followed.
const MAX_FOLLOWED: usize = 2000;
const MAX_MENTIONS: usize = 200;
const LOOPS: [&str; 4] = ["for_statement", "for_range_loop", "while_statement", "do_statement"];

#[derive(Debug)]
pub struct WrittenVariable {
    pub name: String,
    /// Its type as written, without `*` or `[]`.
    pub element: String,
    pub pointers: usize,
    pub dimensions: usize,
    pub location: Location,
    /// Where it is read before anything can have set it.
    pub unset_read: Option<Location>,
}

/// `nodes` are the file's declarations and identifiers, in the order written.
pub(super) fn find(nodes: &[Node], source: &SourceFile) -> Vec<WrittenVariable> {
    let text = |node: Node| source.text.get(node.byte_range()).unwrap_or_default();
    let place = |node: Node| Location {
        file: source.name.clone(),
        line: node.start_position().row as u32 + 1,
    };
    let mut mentions: HashMap<&str, Vec<Node>> = HashMap::new();
    for &node in nodes.iter().filter(|node| node.kind() == "identifier") {
        mentions.entry(text(node)).or_default().push(node);
    }
    let mut found = Vec::new();
    for &declaration in nodes.iter().filter(|node| node.kind() != "identifier") {
        let Some(element) = declaration.child_by_field_name("type") else { continue };
        for declarator in declaration.children_by_field_name("declarator", &mut declaration.walk())
        {
            let layers: Vec<Node> = std::iter::successors(Some(declarator), |outer| {
                outer.child_by_field_name("declarator")
            })
            .collect();
            let count = |kind| layers.iter().filter(|layer| layer.kind() == kind).count();
            let (name, dimensions) = (text(layers[layers.len() - 1]), count("array_declarator"));
            let is_bare_number = layers.len() == dimensions + 1
                && matches!(element.kind(), "primitive_type" | "sized_type_specifier")
                && declaration.start_byte() == element.start_byte()
                && found.len() < MAX_FOLLOWED;
            let scope = || {
                declaration
                    .parent()
                    .filter(|scope| scope.kind() == "compound_statement" && !scope.has_error())
            };
            let unset_read = is_bare_number.then(scope).flatten().and_then(|scope| {
                let all = mentions.get(name)?;
                let [first, end] = [declarator, scope]
                    .map(|before| all.partition_point(|at| at.start_byte() < before.end_byte()));
                let later = all.get(first..end).filter(|later| later.len() <= MAX_MENTIONS)?;
                Mentions { later, dimensions, scope, source }.unset_read()
            });
            found.push(WrittenVariable {
                name: name.to_owned(),
                element: text(element).chars().take(100).collect(),
                pointers: count("pointer_declarator"),
                dimensions,
                location: place(declarator),
                unset_read: unset_read.map(place),
            });
        }
    }
    found
}

/// The mentions of a local variable after its declaration.
struct Mentions<'a> {
    later: &'a [Node<'a>],
    dimensions: usize,
    scope: Node<'a>,
    source: &'a SourceFile,
}

fn operator(node: Node<'_>) -> &str {
    node.child_by_field_name("operator").map_or("", |operator| operator.kind())
}

fn is_field(parent: Node, field: &str, child: Node) -> bool {
    parent.child_by_field_name(field) == Some(child)
}

impl<'a> Mentions<'a> {
    /// The first mention, if it reads the variable and no earlier turn of a loop can have set it.
    fn unset_read(&self) -> Option<Node<'a>> {
        let first = *self.later.first().filter(|&&first| self.is_read(first))?;
        let path: Vec<Node> = std::iter::successors(Some(first), Node::parent)
            .take_while(|node| *node != self.scope)
            .collect();
        if path.iter().any(|node| node.kind() == "lambda_expression") {
            return None;
        }
        let Some(outermost) = path.iter().rposition(|node| LOOPS.contains(&node.kind())) else {
            return Some(first);
        };
        let mut in_loop =
            self.later.iter().filter(|at| at.start_byte() < path[outermost].end_byte());
        let always_runs = |pair: &[Node]| match pair[1].kind() {
            "if_statement" | "conditional_expression" | "switch_statement" => {
                is_field(pair[1], "condition", pair[0])
            }
            "binary_expression" if matches!(operator(pair[1]), "&&" | "||") => {
                is_field(pair[1], "left", pair[0])
            }
            _ => !is_field(pair[1], "update", pair[0]),
        };
        let loop_text = &self.source.text[path[outermost].start_byte()..first.start_byte()];
        let runs_first = self.dimensions == 0
            && !loop_text.contains("continue")
            && path[..=outermost].windows(2).all(always_runs)
            // An inner loop may have no turns at first.
            && path[..outermost].iter().all(|node| !LOOPS.contains(&node.kind()));
        (runs_first || in_loop.all(|&at| self.is_read(at))).then_some(first)
    }

    /// Whether this mention certainly needs the old value. Anything that could set it does not.
    fn is_read(&self, mention: Node) -> bool {
        let text = |node: Node| self.source.text.get(node.byte_range()).unwrap_or_default();
        let subscripted = |inner: &Node<'_>| {
            inner.parent().is_some_and(|outer| {
                outer.kind() == "subscript_expression" && is_field(outer, "argument", *inner)
            })
        };
        let mut element = mention;
        for _ in 0..self.dimensions {
            match element.parent().filter(|_| subscripted(&element)) {
                Some(outer) => element = outer,
                None => return false,
            }
        }
        let Some(parent) = element.parent() else { return false };
        match parent.kind() {
            "update_expression" => true,
            // `cin >> x` sets it, and `(T) &x` can look like a conjunction.
            "binary_expression" => !matches!(operator(parent), ">>" | "&"),
            "assignment_expression" if operator(parent) != "=" => true,
            "assignment_expression" if is_field(parent, "right", element) => true,
            "assignment_expression" => parent.child_by_field_name("right").is_some_and(|right| {
                let mut operands = std::iter::successors(Some(right), |sum| {
                    sum.child_by_field_name("left").filter(|_| sum.kind() == "binary_expression")
                });
                operands.any(|operand| text(operand) == text(element))
            }),
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::cuda::source::syntax::Syntax;
    use crate::evidence::SourceFile;

    fn is_read_unset(body: &str) -> bool {
        let text = format!("#define CLEAR m = 0\n__global__ void k(int *a) {{ {body} }}");
        let syntax = Syntax::parse(&[SourceFile { name: "a.cu".into(), text }]);
        syntax.variables.iter().any(|variable| variable.unset_read.is_some())
    }

    #[test]
    fn only_a_read_that_nothing_can_precede_is_reported() {
        for wrong in [
            "float s; for (int i = 0; i < 9; i++) s += a[i];",
            "int i, s; for (i = 0; i < 9; i++) s = s + a[i];",
            "int top; for (int i = 0; i < 9; i++) if (a[i] > top) top = a[i];",
            "int n; if (a[0]) n++;",
            "int s[4]; for (int i = 0; i < 4; i++) s[i] += a[i];",
            "int x; a[0] = x;",
        ] {
            assert!(is_read_unset(wrong), "{wrong}");
        }
        for right in [
            "float s = 0; s += 1;",
            "static int n; n++; __shared__ int c; c += 1;",
            "int x; if (a[0]) x = 1; a[1] = x + 1;",
            "int x; read(x); x++; int y; scanf(f, (int *)&y); y++; int z; cin >> z; z++;",
            "int last; for (int i = 0; i < 9; i++) { if (i > 0) a[i] = a[i] - last; last = a[i]; }",
            "int top; for (int i = 0; i < 9; i++) if (i == 0 || a[i] > top) top = a[i];",
            "int s[4]; clear(s + 1); s[1]++; int t[2][2]; fill(t[1] + 1);",
            "int m; CLEAR; m++;",
            "int x; a[0] = sizeof x + sizeof(x); x = 1;",
            "int x; { int x = 1; x++; }",
        ] {
            assert!(!is_read_unset(right), "{right}");
        }
    }
}
